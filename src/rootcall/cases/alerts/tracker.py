"""Applies one notification to the store, in one transaction and with a few statements however many alerts it lists."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from rootcall.cases.alerts import decisions, notes
from rootcall.cases.alerts.arrivals import Arrival, Notification, Plan, redacted_labels
from rootcall.cases.alerts.decisions import Reason
from rootcall.cases.alerts.earlier_cases import carry_over, unnamed_alerts
from rootcall.cases.alerts.search_words import alert_words
from rootcall.cases.limits import FullError
from rootcall.core.alerts import signal_for, split_by_time
from rootcall.core.case_options import CaseOptions
from rootcall.core.events import EventKind
from rootcall.core.frozen import frozen
from rootcall.core.signal import Signal
from rootcall.core.times import HOUR
from rootcall.gateway import Redactor
from rootcall.store import dedup_keys, firings
from rootcall.store.firings import Firing, Sibling
from rootcall.store.store import append_event, update_case

SEEN_WITHIN = HOUR  # a repeat is stored only this often, so that most cost no write for each alert
LABELS_KEPT = 200  # alerts in one notification, past which only the rule's name is kept, since redaction is slow
MOST_EVENTS = 100  # in a case, past which its timeline no longer records each alert


@frozen
class Receipt:
    cases: Sequence[str]
    """The cases of the notification's alerts. New ones come first, and then those of the latest alerts."""
    resolved: Sequence[str]
    """The cases whose resolution is to be announced. One may have been already."""
    full: FullError | None
    """Why some alerts got no case. The rest of the notification is stored."""


@frozen
class _Fired:
    """An alert that needs a case."""

    arrival: Arrival
    reason: Reason
    time: float
    previous: Firing | None


class Tracker:
    """Applies one notification. Make a new tracker for each."""

    def __init__(
        self,
        db: Connection,
        notification: Notification,
        *,
        open_case: Callable[[Signal, CaseOptions, str | None], str],
        redactor: Redactor,
        span: float,
        now: float,
    ) -> None:
        """`open_case` also takes the predecessor. Alerts that fire within `span` of a case's time can join it."""
        self._db, self._notification, self._open_case = db, notification, open_case
        self._redactor, self._span, self._now = redactor, span, now
        self._changed: dict[str, Firing] = {}
        self._added: list[Firing] = []
        self._ended: dict[str, list[Firing]] = defaultdict(list)
        self._opened: list[str] = []
        self._successors: dict[str, str] = {}
        self._full: FullError | None = None

    def apply(self) -> Receipt:
        arrivals = sorted(self._notification.arrivals, key=lambda a: (a.alert.resolved, -a.alert.time(self._now)))
        known = self._known()
        fired, repeated, over, reasons = [], [], [], set()
        for arrival in arrivals:
            firing = known.get(arrival.key)
            reasons.add(reason := decisions.decide(arrival.alert, firing, self._notification.sender, self._now))
            if reason.needs_case:
                time = decisions.time_of(arrival.alert, firing, reason, self._now)
                fired.append(_Fired(arrival, reason, time, firing))
            elif firing is None or reason is Reason.UNKNOWN:
                self._remember_resolution(arrival, firing)
            elif not arrival.alert.resolved:
                repeated.append(firing)
                self._repeat(arrival, firing)
            elif reason is Reason.RESOLVED:
                over.append(firing)
                self._resolve(arrival, firing)
        is_new = bool(self._ended) or Reason.UNKNOWN in reasons
        joined = self._place(fired)
        self._end_unlisted(is_new=is_new)
        firings.save(self._db, self._changed.values(), sorted(self._added, key=lambda firing: firing.time))
        continued = list(dict.fromkeys([*joined, *_cases(repeated)]))
        dedup_keys.count_repeats(self._db, continued)
        return Receipt(
            cases=list(dict.fromkeys([*self._opened, *continued, *_cases(over), *self._ended])),
            resolved=[*self._resolve_cases(), *_cases([firing for firing in over if firing.case.resolved])],
            full=self._full,
        )

    def _known(self) -> dict[str, Firing]:
        keys = [arrival.key for arrival in self._notification.arrivals]
        known = firings.latest(self._db, keys)
        if len(known) < len(keys) and carry_over(self._db, self._notification, self._redactor, self._now):
            return firings.latest(self._db, keys)
        return known

    def _repeat(self, arrival: Arrival, firing: Firing) -> None:
        if firing.ended is not None:
            return
        alert, notification = arrival.alert, self._notification
        updated = firing
        if (firing.group_key, firing.sender) != (
            notification.group_key,
            notification.sender,
        ) or self._now - firing.seen > SEEN_WITHIN:
            updated = replace(updated, group_key=notification.group_key, sender=notification.sender, seen=self._now)
        if alert.start not in (None, firing.start, firing.previous_start):
            time = alert.time(self._now)
            if time > firing.last_start or (firing.start or 0) > firing.last_start:
                updated = replace(updated, start=alert.start, last_start=max(time, firing.last_start))
        if updated is not firing:
            self._changed[firing.key] = updated

    def _resolve(self, arrival: Arrival, firing: Firing) -> None:
        alert = arrival.alert
        if firing.ended is None:
            if alert.start is not None and alert.start > (firing.start or 0):
                firing = replace(firing, start=alert.start, last_start=max(alert.time(self._now), firing.last_start))
            self._end(firing, Reason.RESOLVED, alert.end)

    def _end(self, firing: Firing, reason: Reason, when: float | None = None) -> None:
        ended = self._now if when is None else min(when, self._now)
        firing = replace(firing, ended=ended, ending=reason, sender=self._notification.sender, seen=self._now)
        self._changed[firing.key] = firing
        if firing.case_id:
            self._ended[firing.case_id].append(firing)

    def _remember_resolution(self, arrival: Arrival, previous: Firing | None) -> None:
        """Store a resolution that came before its firing. Otherwise the firing's case would never be resolved."""
        alert, time = arrival.alert, arrival.alert.time(self._now)
        if alert.end is None:
            return
        if previous:
            self._changed[previous.key] = previous
        firing = Firing(key=arrival.key, time=time, start=alert.start, last_start=time, seen=self._now)
        self._added.append(replace(firing, sender=self._notification.sender, ended=min(alert.end, self._now)))

    def _place(self, fired: Sequence[_Fired]) -> list[str]:
        """Give each alert a case, and return the existing cases that some joined."""
        siblings = firings.siblings(self._db, {new.arrival.topic for new in fired if new.arrival.plan})
        joining: dict[str, list[_Fired]] = defaultdict(list)
        alone: dict[Plan, list[_Fired]] = defaultdict(list)
        for new in fired:
            if new.arrival.plan is None:
                continue
            sibling = siblings.get(new.arrival.topic)
            left = new.previous.case_id if new.previous and new.reason is Reason.RESTARTED else None
            if sibling and sibling.case_id != left and decisions.explains(sibling, new.time, self._span):
                joining[sibling.case_id].append(new)
            else:
                alone[new.arrival.plan].append(new)
        for case, members in joining.items():
            sibling = siblings[members[0].arrival.topic]
            added = self._add(members, case, sibling.case_time)
            if sibling.case.events < MOST_EVENTS:
                append_event(self._db, case, EventKind.JOINED, notes.joined(added))
        runs = [(plan, run) for plan, members in alone.items() for run in split_by_time(members, _time, self._span)]
        try:
            for plan, run in sorted(runs, key=lambda planned: -planned[1][0].time):
                self._open(plan, run, siblings)
        except FullError as error:
            self._full = error
        return list(joining)

    def _open(self, plan: Plan, run: Sequence[_Fired], siblings: Mapping[str, Sibling]) -> None:
        notification, first = self._notification, run[-1]
        # Alerts that the sender left out go with the first case to be opened, and hold it open while there are any.
        left_out = 0 if self._opened or self._holds_left_out() else notification.left_out
        if plan.signal:
            signal = plan.signal.model_copy(update={"time": first.time})
        else:
            signal = signal_for([replace(new.arrival.alert, start=new.time) for new in run], self._now, left_out)
        earlier: list[Firing | Sibling | None] = [new.previous for new in run]
        earlier += (siblings.get(new.arrival.topic) for new in run)
        case = self._open_case(signal, plan.options, next(iter(_cases(earlier)), None))
        self._opened.append(case)
        self._add(run, case, first.time)
        if left_out:
            self._added.append(unnamed_alerts(notification.group_key, case, seen=0))
        if note := notes.opened(first.arrival.alert, first.reason, first.time):
            append_event(self._db, case, EventKind.NOTICE, note)

    def _holds_left_out(self) -> bool:
        return bool(self._notification.left_out and firings.unseen(self._db, self._notification.group_key, 0))

    def _add(self, members: Sequence[_Fired], case: str, case_time: float) -> list[Firing]:
        notification, added = self._notification, []
        for new, labels in zip(members, self._redacted([new.arrival.alert.labels for new in members]), strict=True):
            if previous := new.previous:
                self._changed[previous.key] = previous
                if previous.ended is None and previous.case_id:
                    self._end(previous, new.reason)
                    self._successors[previous.case_id] = case
            firing = Firing(
                key=new.arrival.key,
                topic=new.arrival.topic,
                group_key=notification.group_key,
                sender=notification.sender,
                case_id=case,
                case_time=case_time,
                labels=labels,
                words=alert_words(new.arrival.alert, self._redactor),
                time=new.time,
                start=new.arrival.alert.start,
                last_start=new.time,
                seen=self._now,
                previous_start=previous.start if previous else None,
                previous_end=previous.ended if previous and previous.ending != Reason.UNLISTED else None,
            )
            added.append(firing)
        self._added += added
        return added

    def _redacted(self, members: Sequence[Mapping[str, str]]) -> list[Mapping[str, str]]:
        room = max(LABELS_KEPT - len(self._added), 0)
        names = [labels.get("alertname", "Alert") for labels in members[room:]]
        short = {name: self._redactor.labels({"alertname": name}) for name in set(names)}
        return [*(redacted_labels(labels, self._redactor) for labels in members[:room]), *map(short.__getitem__, names)]

    def _end_unlisted(self, *, is_new: bool) -> None:
        """End the group's alerts that are no longer listed. A duplicate resolution ends none that fired since."""
        notification, ended_by = self._notification, None
        if notification.resolved and is_new:
            ends = (arrival.alert.end or arrival.alert.time(self._now) for arrival in notification.arrivals)
            ended_by = self._now if notification.left_out else max(ends, default=self._now)
        elif notification.left_out:
            return
        since = self._now - decisions.FORGOTTEN_AFTER if ended_by is None else float("inf")
        listed = {arrival.key for arrival in notification.arrivals}
        for firing in firings.unseen(self._db, notification.group_key, since):
            if firing.key not in listed and decisions.is_unlisted(firing, notification.sender, ended_by, self._now):
                self._end(firing, Reason.RESOLVED if notification.left_out else Reason.UNLISTED)

    def _resolve_cases(self) -> list[str]:
        """Resolve the cases whose last alerts have ended, and return those to announce."""
        resolved, announced = set(firings.resolve_cases(self._db, self._ended, self._now)), []
        for case, ended in self._ended.items():
            named = [firing for firing in ended if firing.labels]
            if case in resolved:
                reason, text = notes.resolved(ended, self._successors.get(case))
                append_event(self._db, case, EventKind.RESOLVED, text, reason=reason)
                if reason is not Reason.RESOLVED:
                    update_case(self._db, case, caveat=text)
                if reason is not Reason.RETRY:  # its alert fires as before
                    announced.append(case)
            elif named and named[0].case.events < MOST_EVENTS:
                append_event(self._db, case, EventKind.ALERT_ENDED, notes.ended(named))
        return announced


def _time(new: _Fired) -> float:
    return new.time


def _cases(known: Sequence[Firing | Sibling | None]) -> list[str]:
    return list(dict.fromkeys(firing.case_id for firing in known if firing and firing.case_id))
