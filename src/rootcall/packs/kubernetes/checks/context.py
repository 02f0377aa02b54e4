"""What a check is given, and what it gives back."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from typing import TypeAlias

from rootcall.core.times import DAY, span
from rootcall.core.units import shortened
from rootcall.packs.kubernetes.addresses import Address, addresses_of
from rootcall.packs.kubernetes.cluster import ACTIVE_SECONDS, Cluster
from rootcall.packs.kubernetes.objects import Fields, Resource, event_time, is_ready, statuses
from rootcall.packs.kubernetes.signs import Said, Sign, excerpt
from rootcall.plugin import Citation

STANDING_SECONDS = DAY  # a misconfiguration that has lasted this long, with no sign of harm, is not today's trouble
MESSAGE_CHARACTERS = 300
LETTERS_PER_SLIP = 4  # in shorter names, one letter makes another word


@dataclass(frozen=True, eq=False)
class Fault:
    about: Resource
    cause: str
    text: str
    quotes: Sequence[str | Citation]
    """A plain string is from the snapshot."""
    strength: float = 1.0
    since: float | None = None
    involves: Sequence[Resource] = ()
    explains: Sequence[Resource] = ()
    secondary: bool = False
    """Whether trouble in something that it calls would account for it."""


@dataclass(frozen=True)
class Cleared:
    """An oddity that was looked at, and why it is not the cause."""

    about: Resource
    text: str
    over: bool = False
    """Whether it is only a warning from the past."""


Verdicts: TypeAlias = Iterable[Fault | Cleared]


@dataclass(frozen=True)
class Message:
    """Something that Kubernetes said of an object, in an event or in a status."""

    text: str
    time: float | None = None

    @classmethod
    def of(cls, source: Fields) -> "Message":
        is_event = isinstance(source, Resource) and source.kind == "Event"
        time = event_time(source) if is_event and isinstance(source, Resource) else source.time("lastTransitionTime")
        return cls(source.text("message"), time)

    def search(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self.text, re.IGNORECASE)

    def around(self, pattern: str) -> "Message":
        return Message(excerpt(self.text, re.compile(pattern, re.IGNORECASE), MESSAGE_CHARACTERS), self.time)

    @property
    def quote(self) -> str:
        return Fields({"message": self.text}).quote("message", self.text) if self.text else ""

    def __str__(self) -> str:
        return shortened(" ".join(self.text.split()).rstrip("."), MESSAGE_CHARACTERS)


@dataclass(frozen=True)
class Context:
    cluster: Cluster
    asked: frozenset[str] = frozenset()
    """The names that the signal is about."""
    logs: dict[Resource, list[Said]] = field(default_factory=dict)
    """By workload."""

    @cached_property
    def addresses(self) -> dict[Resource, list[Address]]:
        return {workload: addresses_of(self.cluster, workload) for workload in self.cluster.workloads}

    @cached_property
    def callers(self) -> dict[Resource, list[tuple[Resource, Address]]]:
        """For each Service, the other workloads that hold its address."""
        callers = defaultdict(list)
        for workload, addresses in self.addresses.items():
            for address in addresses:
                if address.service and address.service not in self.cluster.services(workload):
                    callers[address.service].append((workload, address))
        return dict(callers)

    @cached_property
    def calls(self) -> dict[Resource, list[Resource]]:
        """For each workload, what it calls: workloads, and the Services in front of them."""
        calls: dict[Resource, dict[Resource, None]] = defaultdict(dict)
        for service, callers in self.callers.items():
            for workload, _ in callers:
                calls[workload] |= dict.fromkeys([service, *self.cluster.backends(service)])
        return {workload: list(callees) for workload, callees in calls.items()}

    def below(self, workload: Resource) -> list[Resource]:
        """All that it depends on, the nearest first."""
        found, seen = [workload], {workload}
        for one in found:
            new = [callee for callee in self.calls.get(one, ()) if callee not in seen]
            seen.update(new)
            found += new
        return found[1:]

    def troubled_pods(self, workload: Resource) -> list[Resource]:
        """Those that are not ready, then those that restarted lately; the newest first."""
        pods = [pod for pod in self.cluster.live_pods(workload) if not is_ready(pod) or self.restarted(pod)]
        return sorted(pods, key=lambda pod: (is_ready(pod), -pod.created))

    def restarted(self, pod: Resource) -> list[Fields]:
        """The statuses of its containers that restarted lately."""
        return [one for one in statuses(pod) if self.cluster.is_recent(last_restart(one), ACTIVE_SECONDS)]

    def said(self, workload: Resource, *signs: Sign, naming: str = "") -> list[Said]:
        named = re.compile(rf"(?i)(?<![\w-]){re.escape(naming)}(?![\w-])")
        lines = (one for one in self.logs.get(workload, ()) if one.sign in signs)
        return [one for one in lines if not naming or named.search(one.line.message)]

    def messages(self, about: Resource, *reasons: str) -> list[Message]:
        return [Message.of(event) for event in self.cluster.warnings(about, *reasons)]

    def unless_standing(self, fault: Fault, *parts: Resource) -> Fault | Cleared:
        """For what is wrong only on paper: it counts if it is new, asked about, or if a log shows the harm."""
        parts = (fault.about, *fault.involves, *parts)
        harmed = any(isinstance(quote, Citation) for quote in fault.quotes)
        changed = max(part.changed for part in parts)
        asked = any(part.name in self.asked for part in (*parts, *fault.explains))
        if harmed or asked or not changed or self.cluster.is_recent(changed, STANDING_SECONDS):
            return fault
        return Cleared(fault.about, f"{fault.text} That has been so for {span(self.cluster.now - changed)}.")


Check: TypeAlias = Callable[[Context], Verdicts]


def last_restart(status: Fields) -> float | None:
    if not status.count("restartCount"):
        return None
    return status.time("lastState.terminated.finishedAt") or status.time("state.running.startedAt")


def squashed(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def is_slip(first: str, second: str) -> bool:
    """Whether two names differ as a typing mistake would make them."""
    first, second = squashed(first), squashed(second)
    longest = max(len(first), len(second))
    shared = sum(block.size for block in SequenceMatcher(None, first, second).get_matching_blocks())
    return longest - shared <= min(longest // LETTERS_PER_SLIP, 2)


def namespace_of(resource: Resource) -> Resource:
    return Resource({"kind": "Namespace", "metadata": {"name": resource.namespace}})
