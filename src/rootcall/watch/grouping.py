"""Which notifications are one problem, and which hypotheses have support. Pure functions of the facts."""

import re
import socket
from collections.abc import Collection, Iterable, Sequence

from rootcall.agent.claims import holds
from rootcall.core.entities import same_entity
from rootcall.core.signal import Signal, SignalKind, Subject, is_loopback, subject_of
from rootcall.core.times import MINUTE
from rootcall.core.units import listed, shortened
from rootcall.core.watching import ANNOTATION, MOST_LINES, Notification
from rootcall.plugin import Severity

TOGETHER = 10 * MINUTE  # troubles that begin further apart are two problems, even in one place
_MACHINES = ("Host", "Node")
_VAGUE = frozenset(("high", "low", "used", "usage", "total", "count", "rate", "max", "the", "failed", "growth"))
_DENIAL = re.compile(r"\b(not|no|never|unrelated|unlikely)\b|n't")

Edges = Collection[tuple[str, str]]


def _with_hostname(subject: Subject) -> Subject:
    """Replace "localhost" in a subject with this machine's name."""
    here = subject.kind in _MACHINES and is_loopback(subject.name.lower())
    return subject.model_copy(update={"name": socket.gethostname()}) if here else subject


def near(first: Iterable[Subject], second: Sequence[Subject], edges: Edges) -> bool:
    return any(
        same_entity(_with_hostname(ours), _with_hostname(theirs))
        or (ours.name, theirs.name) in edges
        or (theirs.name, ours.name) in edges
        for ours in first
        for theirs in second
    )


def linked(first: Notification, second: Notification, edges: Edges) -> bool:
    same_watcher = first.watcher == second.watcher
    if same_watcher and (first.series or first.type) == (second.series or second.type):
        return True
    if abs(first.time - second.time) > TOGETHER:
        return False
    if same_watcher:
        # One fault shows in many series at once. A case belongs to one namespace, though.
        return len({first.subject.namespace, second.subject.namespace} - {None}) < 2
    named = any(
        notification.subject.name != notification.watcher
        and not (notification.subject.namespace and other.subject.namespace)
        for notification, other in ((first, second), (second, first))
        if holds(other.observation.lower(), notification.subject.name.lower())
    )
    return named or near((first.subject, *first.related), (second.subject, *second.related), edges)


def merged(groups: Iterable[Iterable[str]]) -> list[set[str]]:
    """Join the groups that share a member."""
    apart: list[set[str]] = []
    for group in map(set, groups):
        touching = [other for other in apart if other & group]
        apart = [other for other in apart if not other & group] + [group.union(*touching)]
    return apart


def grouped(fresh: Sequence[Notification], older: Sequence[Notification], edges: Edges) -> list[set[str]]:
    """Return groups of ids: each fresh notification with all that it is linked to."""
    everything = [*fresh, *older]
    return merged({other.id for other in everything if linked(notification, other, edges)} for notification in fresh)


def support_for(guess: Notification, others: Iterable[Notification]) -> list[Notification]:
    """Return other watchers' notifications, with checked facts, that measured what the hypothesis mentions."""
    clauses = re.split(r"[;,]|\. |\bbut\b", (guess.hypothesis or "").lower())
    claimed = _words(" ".join(clause for clause in clauses if not _DENIAL.search(clause)))
    return [
        other
        for other in others
        if other.watcher != guess.watcher and not other.unverified and _words(other.type) & claimed
    ]


def _words(text: str) -> set[str]:
    return {word.removesuffix("s").removesuffix("se") for word in set(re.findall(r"[a-z]{3,}", text.lower())) - _VAGUE}


def signal_for(problem: Sequence[Notification], now: float) -> Signal:
    ordered = sorted(
        problem,
        key=lambda notification: (
            notification.severity is not Severity.CRITICAL,
            notification.time,
            notification.author != "checks",
        ),
    )
    first, lines = ordered[0], []
    for notification in ordered[:MOST_LINES]:
        doubt = f" Not found in its evidence: {listed([*notification.unverified])}." if notification.unverified else ""
        lines.append(f"{notification.watcher}, {notification.severity}: {notification.observation}{doubt}")
    for notification in ordered[:MOST_LINES]:
        if notification.hypothesis:
            supporters = [f"{other.watcher}'s {other.type}" for other in support_for(notification, problem)]
            support = f"supported by {listed(supporters)}" if supporters else "with no independent support"
            lines.append(f"Hypothesis of {notification.watcher}, {support}: {notification.hypothesis}")
    more = f" (and {len(problem) - 1} more)" if len(problem) > 1 else ""
    return Signal(
        kind=SignalKind.ANOMALY,
        title=f"{shortened(f'{first.subject.name}: {first.type}', 100)}{more}",
        text="\n".join(lines),
        time=now,
        annotations={ANNOTATION: " ".join(notification.id for notification in ordered[:MOST_LINES])},
        labels={"watcher": first.watcher, "severity": first.severity.value, **labels_of(first.subject)},
    )


def labels_of(subject: Subject) -> dict[str, str]:
    """Return the labels from which a case reads this subject back."""
    label = "instance" if subject.kind == "Host" else subject.kind.lower()
    named = {label if subject_of({label: subject.name}) else "component": subject.name}
    return named | subject.model_dump(include={"cluster", "namespace"}, exclude_none=True)
