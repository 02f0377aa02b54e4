"""Accepts signals, questions and decisions. Each is stored, and its work is queued, before the caller gets a reply."""

import asyncio
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from sqlalchemy import Connection

from rootcall.agent.results import checked_schema
from rootcall.cases import deduplication, questions, takeover
from rootcall.cases.alerts import arrivals, earlier_cases
from rootcall.cases.alerts.arrivals import Arrival, Notification
from rootcall.cases.alerts.tracker import Receipt, Tracker
from rootcall.cases.authorisation import AbsentError, AccessControl, ForbiddenError
from rootcall.cases.limits import FullError
from rootcall.cases.outbox import announce_resolution
from rootcall.cases.routes import Handling, Route, in_order, route_of
from rootcall.core.access import Caller, RefusedError
from rootcall.core.alerts import Alert, AlertGroup
from rootcall.core.case_options import CaseOptions
from rootcall.core.errors import InputError, RootcallError
from rootcall.core.events import EventKind
from rootcall.core.evidence import Evidence
from rootcall.core.report import Answer, CaseStatus, Report
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.times import MINUTE, Window
from rootcall.plugin import News
from rootcall.remedy import decisions
from rootcall.store import dedup_keys, firings
from rootcall.store.approvals import withdraw
from rootcall.store.audit import record as audit
from rootcall.store.batches import Batches
from rootcall.store.database import promptly
from rootcall.store.dedup_keys import DedupKey
from rootcall.store.deliveries import Deliveries
from rootcall.store.questions import Question, Questions, add_question, give_answer, is_asked
from rootcall.store.store import CaseStep, append_event, close_case, find_case, insert_case, update_case
from rootcall.store.unfinished import backlog
from rootcall.store.work import Work

POLL_SECONDS = 0.1
LOCK = "intake"
WINDOW_REUSE = (5 * MINUTE, 5.0)  # how far the start and the end of a window may move, in seconds, to match another's
SHORTEST_SPAN = MINUTE  # alerts that fire this close together share a case, however short its window is set to be
T = TypeVar("T")


class StoredInbox:
    """The `Inbox` that the server gives to its sources and uses itself."""

    def __init__(self, access_control: AccessControl, routes: Sequence[Route]) -> None:
        self.access_control, self.runtime = access_control, access_control.runtime
        self._routes, self._limits = routes, self.runtime.limits
        self._store, self._database = self.runtime.store, self.runtime.store.database
        self._questions = Questions(self._database)
        self._batches = Batches(self._database, LOCK)
        self._latest: Window | None = None
        self._ordered = in_order(routes)
        self._alert_options = [self._routed(route, CaseOptions(shares=True), None) for route in self._ordered]

    async def submit(
        self,
        signal: Signal,
        caller: Caller,
        *,
        key: str | None = None,
        model: str | None = None,
        schema: Mapping[str, Any] | None = None,
        destinations: Sequence[str] | None = None,
        dated: bool = True,
    ) -> str | None:
        if key is not None and route_of(self._routes, signal).action is Handling.IGNORE:
            await self.access_control.require(caller, "case.start", signal.namespace)
            return None
        options = CaseOptions(caller=caller, model=model, result_schema=None if schema is None else dict(schema))
        return await self.start(signal, options, key=key, destinations=destinations, dated=dated)

    async def submit_group(self, group: AlertGroup, caller: Caller) -> Sequence[str]:
        def options_for(route: int, namespace: str | None) -> CaseOptions:
            return self.confine(self._alert_options[route].model_copy(update={"caller": caller}), namespace)

        notification = arrivals.of_group(group, caller, self._ordered, options_for)
        if isinstance(notification.refusal, ForbiddenError):
            await asyncio.to_thread(self.access_control.audit, notification.refusal)
        if not any(arrival.plan for arrival in notification.arrivals):
            if notification.refusal:
                raise notification.refusal
            await self.access_control.require(caller, "case.start")
        cases = await self._track(lambda _: notification)
        if notification.refusal:
            raise notification.refusal
        return cases

    async def start(
        self,
        signal: Signal,
        options: CaseOptions,
        *,
        key: str | None = None,
        destinations: Sequence[str] | None = None,
        dated: bool = True,
    ) -> str:
        """Start a case as `submit` does, but no route can ignore it. The route fills in unset options."""
        assert options.caller is not None
        dedup_key = None if key is None else dedup_keys.key_of(key, options.caller.namespaces)
        is_alert = signal.kind is SignalKind.ALERT
        namespace = options.namespace or (None if is_alert else signal.namespace)
        shares = is_alert and key is not None and not signal.reply_to
        async with self.access_control.auditing():
            options = self.confine(
                options.model_copy(update={"namespace": namespace, "shares": shares}), signal.namespace
            )
        options = self._routed(route_of(self._routes, signal), options, destinations)
        if dedup_key and is_alert:
            return (await self._track(lambda _: arrivals.of_signal(signal, dedup_key, options, dated=dated)))[0]
        async with promptly():
            case, new = await self._batches.write(lambda db: self._join_or_open(db, signal, options, dedup_key))
        if not (new or self.runtime.runner.is_durable):
            await asyncio.to_thread(takeover.reopen, self.runtime, case)
        return case

    async def resolve(self, key: str, caller: Caller, *, began: float | None = None) -> str | None:
        await self.access_control.require(caller, "case.start")
        dedup_key = dedup_keys.key_of(key, caller.namespaces)
        async with promptly():
            held_case = await asyncio.to_thread(self._resolve_dedup_key, dedup_key, began)

        def resolution(db: Connection) -> Notification:
            alert = Alert(labels={}, start=began, resolved=True)
            known = reversed(firings.latest_in_group(db, dedup_key))
            return Notification(group_key=dedup_key, arrivals=[Arrival(firing.key, alert) for firing in known])

        return next(iter(await self._track(resolution)), held_case)

    async def ask(
        self,
        question: str,
        caller: Caller,
        *,
        case: str | None = None,
        key: str | None = None,
        model: str | None = None,
        schema: Mapping[str, Any] | None = None,
        reply_to: str | None = None,
    ) -> str:
        shape = None if schema is None else dict(schema)
        options = CaseOptions(caller=caller, model=model, result_schema=shape, reply_to=reply_to)
        return (await self.put(question, options, case, key)).id

    async def put(
        self, question: str, options: CaseOptions, case: str | None = None, key: str | None = None
    ) -> Question:
        """Store a question as `ask` does, with full case options."""
        assert options.caller is not None
        if case:
            record = await asyncio.to_thread(self.access_control.case, options.caller, case, "case.ask")
            self.access_control.require_all_of(options.caller, record)
            options = options.model_copy(update={"model": options.model or record.terms.model})
        async with self.access_control.auditing():
            options = self._validate(options if case else self.confine(options, None), ())
        if not (options.model or self.runtime.models):
            raise InputError("questions need a model; name one, or set 'model' in the server's configuration")
        signal = questions.signal_for(self.runtime, question).model_copy(update={"reply_to": options.reply_to})
        ticket = secrets.token_hex(8) if key is None else dedup_keys.key_of("question", key)[:32]
        async with promptly():
            signal = self.runtime.redactor.signal(signal)
            await self._batches.write(lambda db: self._add_question(db, ticket, signal, options, case))
        return await _poll(lambda: self._questions.get(ticket))

    async def report(self, case: str) -> Report:
        status = await _poll(lambda: None if (now := self._store.status(case)) is CaseStatus.OPEN else now)
        if (report := (await asyncio.to_thread(self._store.case, case)).report) is None:
            raise RootcallError(f"case {case} has no report; it is {status}")
        return report

    async def answer(self, ticket: str) -> Answer:
        def given() -> Answer | None:
            if (question := self._questions.get(ticket)) is None:
                raise AbsentError("there is no such question")
            return question.answer

        return await _poll(given)

    async def evidence(self, case: str, caller: Caller, *, skip: int = 0) -> Sequence[Evidence]:
        record = await asyncio.to_thread(self.access_control.case, caller, case)

        def read() -> list[Evidence]:
            seen = [
                evidence.id
                for evidence in self._store.evidence(case, data=False)
                if self.access_control.sees(caller, record, evidence)
            ]
            return [whole for key in seen[skip:] for whole in self._store.evidence(case, int(key[1:]))]

        return await asyncio.to_thread(read)

    async def decide(self, token: str, caller: Caller, *, approve: bool) -> None:
        await asyncio.to_thread(self.access_control.proposal, caller, token, "proposal.decide")
        await decisions.decide(self.runtime, token, caller, approve=approve)

    async def case_at(self, destination: str, address: str) -> str | None:
        return await asyncio.to_thread(Deliveries(self._database).case_at, destination, address)

    async def announce(self, case: str, destinations: Sequence[str] | None) -> None:
        """Send the report of a case that was submitted with no destination. None means those of its route."""

        def announce() -> None:
            routed = route_of(self._routes, self._store.case(case).signal).destinations
            to = self._validate(CaseOptions(), routed if destinations is None else destinations).destinations
            with self._database.writing() as db:
                self.runtime.announce(db, case, News.CONCLUDED, to=to)

        await asyncio.to_thread(announce)

    async def cancel(self, case: str, caller: Caller) -> None:
        """Stop the investigation and every question that waits. What was found so far stays.

        It is one transaction. Whichever process runs the case finds that it is no longer wanted."""

        def cancel() -> None:
            self.access_control.case(caller, case, "case.cancel")
            waiting = self._questions.waiting(case)
            with self._database.writing() as db:
                withdraw(db, case)
                for question in waiting:
                    give_answer(db, question.id, Answer(case=case, text="", incomplete=f"{caller.name} cancelled it"))
                if close_case(db, case, CaseStatus.CANCELLED) or waiting:
                    audit(db, caller.name, "case.cancelled", case)

        await asyncio.to_thread(cancel)

    async def _track(self, notification_in: Callable[[Connection], Notification]) -> Sequence[str]:
        """Apply a notification of alerts, and return their cases."""
        settings = self.runtime.triage
        span = max(min(settings.lookahead, settings.lookback), SHORTEST_SPAN)

        def write(db: Connection) -> Receipt:
            def open_case(signal: Signal, options: CaseOptions, predecessor: str | None) -> str:
                return self._open_and_queue(db, signal, options, predecessor)

            redactor, now = self.runtime.redactor, time.time()
            tracker = Tracker(db, notification_in(db), open_case=open_case, redactor=redactor, span=span, now=now)
            receipt = tracker.apply()
            for case in receipt.resolved:
                announce_resolution(self.runtime, db, case)
            return receipt

        async with promptly():
            receipt = await self._batches.write(write)
            for case in receipt.resolved:
                await asyncio.to_thread(decisions.withdraw_resolved, self.runtime, case)
        if receipt.full:
            raise receipt.full
        return receipt.cases

    def _routed(self, route: Route, options: CaseOptions, destinations: Sequence[str] | None) -> CaseOptions:
        """Return the options, with the route's wherever they say nothing."""
        routed = {
            "model": options.model or route.model,
            "use_model": options.use_model and bool(options.model or route.action is not Handling.TRIAGE),
            "result_schema": options.result_schema or route.result_schema,
        }
        destinations = route.destinations if destinations is None else destinations
        return self._validate(options.model_copy(update=routed), destinations)

    def confine(self, options: CaseOptions, about: str | None) -> CaseOptions:
        """Check that the caller may start the case, and confine it to one of their namespaces if they are confined."""
        caller, namespace = options.caller, options.namespace or about
        assert caller is not None
        self.access_control.check(caller, "case.start", namespace)
        if caller.namespaces is None:
            return options
        if namespace is None and len(caller.namespaces) != 1:
            raise RefusedError(f"{caller.name} must name one of the namespaces {', '.join(caller.namespaces)}")
        namespace = namespace or caller.namespaces[0]
        return options.model_copy(
            update={"namespace": namespace, "caller": caller.model_copy(update={"namespaces": (namespace,)})}
        )

    def _validate(self, options: CaseOptions, destinations: Sequence[str] | None) -> CaseOptions:
        """Check the destinations, model and schema now, so that a worker does not fail on them later."""
        known = self.runtime.destinations
        if unknown := [name for name in destinations or () if name not in known]:
            raise InputError(
                f"there is no destination {unknown[0]!r}; those configured are {', '.join(known) or 'none'}"
            )
        if options.model and self.runtime.models_named:
            self.runtime.models_named(options.model)
        if options.result_schema is not None:
            checked_schema(options.result_schema, "the schema")
        if destinations is None:
            destinations = [name for name, destination in known.items() if destination.default]
        return options.model_copy(update={"destinations": tuple(destinations)})

    def _join_or_open(self, db: Connection, signal: Signal, options: CaseOptions, key: str | None) -> tuple[str, bool]:
        now, held = time.time(), dedup_keys.find(db, key) if key else None
        if held and deduplication.is_repeat(held, signal, now):
            dedup_keys.count_repeats(db, [held.case_id])
            if signal.time > held.last_start:
                dedup_keys.put(db, replace(held, last_start=signal.time))
            return held.case_id, False
        case = self._open_and_queue(db, signal, options, held.case_id if held else None)
        if key:
            dedup_keys.put(db, DedupKey(key, case, now, deduplication.first_start(held, signal), signal.time))
        return case, True

    def _open_and_queue(self, db: Connection, signal: Signal, options: CaseOptions, predecessor: str | None) -> str:
        case = self._open(db, self.runtime.redactor.signal(signal), options, predecessor)
        self.runtime.runner.start(db, Work.CASE, case)
        return case

    def _add_question(
        self, db: Connection, ticket: str, signal: Signal, options: CaseOptions, case: str | None
    ) -> None:
        if not is_asked(db, ticket):
            self._require_room(db)
            case = case or self._open(db, signal, options, investigate=False)
            add_question(db, ticket, case, signal.text, options)
            self.runtime.runner.start(db, Work.CASE, case)
            audit(db, options.caller.name if options.caller else "", "case.asked", case)

    def _open(
        self,
        db: Connection,
        signal: Signal,
        options: CaseOptions,
        predecessor: str | None = None,
        *,
        investigate: bool = True,
    ) -> str:
        self._require_room(db)
        window, step = self._window(signal, options), CaseStep.TRIAGE if investigate else None
        case = insert_case(db, signal, window, options, predecessor, owner=self.runtime.owner, next_step=step)
        append_event(db, case, EventKind.OPENED, signal.title, predecessor=predecessor)
        audit(db, options.caller.name if options.caller else "", "case.opened", case, kind=signal.kind)
        return case

    def _require_room(self, db: Connection) -> None:
        if backlog(db) >= self._limits.backlog:
            raise FullError(f"{self._limits.backlog:,} cases are waiting already (server.backlog); try again")

    def _window(self, signal: Signal, options: CaseOptions) -> Window:
        """Return the case's window. The alerts of one storm get the same one, so that their reads can be shared."""
        window, latest = self.runtime.triage.window(signal, time.time()), self._latest
        if not options.shares or signal.end is not None:
            return window
        moved = (abs(window.start - latest.start), abs(window.end - latest.end)) if latest else WINDOW_REUSE
        if (
            latest
            and latest.end >= signal.time
            and all(by < most for by, most in zip(moved, WINDOW_REUSE, strict=True))
        ):
            return latest
        self._latest = window
        return window

    def _resolve_dedup_key(self, key: str, began: float | None) -> str | None:
        with self._database.writing(LOCK) as db:
            held, now = dedup_keys.find(db, key), time.time()
            if held is None or (began is not None and began < held.first_start):
                return None
            ended = list(earlier_cases.unresolved(db, find_case(db, held.case_id))) if held.resolved is None else []
            for case in ended:
                update_case(db, case, resolved=now)
                append_event(db, case, EventKind.RESOLVED, "It stopped firing")
            if ended:
                dedup_keys.put(db, replace(held, resolved=now))
            for case in ended or [held.case_id]:
                announce_resolution(self.runtime, db, case)
        for case in ended:
            decisions.withdraw_resolved(self.runtime, case)
        return held.case_id


async def _poll(read: Callable[[], T | None]) -> T:
    while (found := await asyncio.to_thread(read)) is None:  # noqa: ASYNC110 - another process may be the one to finish
        await asyncio.sleep(POLL_SECONDS)
    return found
