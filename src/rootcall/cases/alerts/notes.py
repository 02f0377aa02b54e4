"""What a case's timeline says when alerts join it and leave it."""

from collections.abc import Sequence

from rootcall.cases.alerts.decisions import Reason
from rootcall.core.alerts import Alert, alert_title, rule_of
from rootcall.core.times import MINUTE, iso
from rootcall.core.units import listed, shortened
from rootcall.store.firings import Firing

_UNLISTED = "is no longer sent to rootcall. It may be silenced or inhibited, and still be firing"


def opened(alert: Alert, reason: Reason, time: float) -> str | None:
    """Return why the case looks at another time than its alert gives, if it does."""
    if alert.start is None or abs(alert.start - time) < MINUTE:
        return None
    if alert.start > time:
        return f"The alert is dated {iso(alert.start)}, which was in the future, so the case looks at when it arrived"
    if reason is Reason.AGAIN:
        return f"The alert fired again with its old start, {iso(alert.start)}, so the case looks at when it arrived"
    return None


def joined(alerts: Sequence[Firing]) -> str:
    return f"Also firing: {_titles(alerts)}"


def ended(alerts: Sequence[Firing]) -> str:
    """Return the note for alerts that ended while others of the case still fire."""
    how = "Resolved" if all(alert.ending == Reason.RESOLVED for alert in alerts) else "No longer in this case"
    return f"{how}: {_titles(alerts)}"


def resolved(alerts: Sequence[Firing], successor: str | None) -> tuple[Reason, str]:
    """Return why a case is over, and the words for it, given the alerts that ended last."""
    endings = {alert.ending: alert for alert in alerts if alert.labels}
    if Reason.RETRY in endings:
        return Reason.RETRY, f"This case failed, and case {successor} takes its place"
    if again := endings.get(Reason.RESTARTED):
        return Reason.RESTARTED, f"{_titles([again])} has fired anew, and is now case {successor}"
    if unlisted := endings.get(Reason.UNLISTED):
        return Reason.UNLISTED, f"{_titles([unlisted])} {_UNLISTED}"
    return Reason.RESOLVED, "It stopped firing"


def _titles(alerts: Sequence[Firing]) -> str:
    """Return `Crashing on cart-0 and cart-1`."""
    first, *others = dict.fromkeys(shortened(alert_title(alert.labels), 200) for alert in alerts)
    rule = f"{rule_of(alerts[0].labels)} on "
    return listed([first, *(title.removeprefix(rule) for title in others)], 3)
