"""What a check is given, and what it gives back."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cached_property
from typing import TypeAlias

from rootcall.packs.kubernetes.addresses import Address, logged_address
from rootcall.packs.kubernetes.cluster import ACTIVE_SECONDS, Cluster
from rootcall.packs.kubernetes.objects import Fields, Resource, event_time, is_ready, named, statuses
from rootcall.packs.kubernetes.pod_logs import UNREACHED, ErrorKind, PodLogLine
from rootcall.plugin import Citation
from rootcall.sdk.logs import excerpt
from rootcall.sdk.text import shortened
from rootcall.sdk.times import DAY, span

STANDING_SECONDS = DAY  # a misconfiguration that has lasted this long, with no sign of harm, is not today's trouble
MESSAGE_CHARACTERS = 450  # a webhook's or a runtime's reason comes at the end of a long chain of wrappers
FAILING_SECONDS = 300  # a process that still fails logs it again within this, even with a back-off
FEWEST_FAILURES = 2  # one failed call is ordinary
LETTERS_PER_TYPO = 4  # in shorter names, one letter makes another word
_EDITED_IN_PLACE = ("Service", "Ingress", "HTTPRoute")  # an edit to a workload shows in the age of its pods
_RESTARTS = re.compile(r"\bwhy\b.{0,200}\b(?:restart|crash|kill|oom)")


@dataclass(frozen=True, eq=False)
class Fault:
    about: Resource
    cause: str
    text: str
    quotes: Sequence[str | Citation]
    """A plain string is from the snapshot."""
    since: float | None = None
    involves: Sequence[Resource] = ()
    explains: Sequence[Resource] = ()
    symptom: bool = False
    """Whether it only shows trouble, which may come from something else."""
    inferred: bool = False
    """Whether the cause was worked out from indirect signs."""
    minor: bool = False
    """Whether it is too slight to be a cause, and only stops its workload from being reported as healthy."""


@dataclass(frozen=True)
class Cleared:
    """Something unusual that a check looked at, and why it is not the cause."""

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
        start, end = match.span() if (match := self.search(pattern)) else (0, 0)
        return Message(excerpt(self.text, start, end + MESSAGE_CHARACTERS // 2), self.time)

    @property
    def quote(self) -> str:
        return Fields({"message": self.text}).quote("message", self.text) if self.text else ""

    def __str__(self) -> str:
        return shortened(" ".join(self.text.split()).rstrip("."), MESSAGE_CHARACTERS)


@dataclass(frozen=True)
class Context:
    cluster: Cluster
    configured: Mapping[Resource, Sequence[Address]]
    """The addresses in each workload's settings."""
    asked: frozenset[str] = frozenset()
    """The names that the signal is about."""
    question: str = ""
    """The signal's own words, in lower case."""
    logs: Mapping[Resource, Sequence[PodLogLine]] = field(default_factory=dict)
    """By workload."""

    @cached_property
    def addresses(self) -> dict[Resource, list[Address]]:
        """Return each workload's addresses: those in its settings, then those that only its failing calls reveal."""
        found = {workload: list(addresses) for workload, addresses in self.configured.items()}
        for workload in self.logs:
            known = {name for address in found[workload] for name in (address.host, address.service) if name}
            failures = self.failing(workload, *UNREACHED)
            repeated = self._callees_addresses(workload) if failures else set()
            for entry in reversed(failures):
                if entry.address and entry.address[0] not in known and entry.address not in repeated:
                    address = logged_address(self.cluster, workload, *entry.address, entry.citation)
                    found[workload] += [address] if address.service not in known else []
                    known |= {name for name in (address.host, address.service) if name}
        return found

    def _callees_addresses(self, workload: Resource) -> set[tuple[str, int | None]]:
        """Return the hosts and ports in its callees' settings. A log that names one only repeats a callee's error."""
        services = (address.service for address in self.configured[workload] if address.service)
        callees = {callee for service in services for callee in self.cluster.backends(service)}
        return {(own.host, own.port) for callee in callees for own in self.configured.get(callee, ())}

    @cached_property
    def callers(self) -> dict[Resource, list[tuple[Resource, Address]]]:
        """Return, for each Service, the other workloads that hold its address."""
        callers = defaultdict(list)
        for workload, addresses in self.addresses.items():
            for address in addresses:
                if address.service and address.service not in self.cluster.services(workload):
                    callers[address.service].append((workload, address))
        return dict(callers)

    @cached_property
    def calls(self) -> dict[Resource, list[Resource]]:
        """Return, for each workload, the workloads and Services that it calls."""
        calls: dict[Resource, dict[Resource, None]] = defaultdict(dict)
        for service, callers in self.callers.items():
            for workload, _ in callers:
                calls[workload] |= dict.fromkeys([service, *self.cluster.backends(service)])
        return {workload: list(callees) for workload, callees in calls.items()}

    def below(self, workload: Resource) -> list[Resource]:
        """Return everything that a workload depends on, the nearest first."""
        found, seen = [workload], {workload}
        for resource in found:
            new = [callee for callee in self.calls.get(resource, ()) if callee not in seen]
            seen.update(new)
            found += new
        return found[1:]

    def troubled_pods(self, workload: Resource) -> list[Resource]:
        """Return the pods that are not ready, then those that restarted lately; the newest first."""
        pods = [pod for pod in self.cluster.live_pods(workload) if not is_ready(pod) or self.restarted(pod)]
        return sorted(pods, key=lambda pod: (is_ready(pod), -pod.created))

    def restarted(self, pod: Resource) -> list[Fields]:
        """Return the statuses of the containers that restarted lately, or today if the question asks why they did."""
        lately = DAY if self.asks_why_restarted(pod) else ACTIVE_SECONDS
        return [status for status in statuses(pod) if self.cluster.is_recent(last_restart(status), lately)]

    def asks_why_restarted(self, pod: Resource) -> bool:
        return self._about_restarts and self.cluster.workload_of(pod).name in self.asked

    @cached_property
    def _about_restarts(self) -> bool:
        return bool(_RESTARTS.search(self.question))

    def error_lines(self, workload: Resource, *kinds: ErrorKind, naming: str = "") -> list[PodLogLine]:
        whole_word = re.compile(rf"(?i)(?<![\w-]){re.escape(naming)}(?![\w-])")
        lines = (entry for entry in self._errors.get(workload, ()) if entry.error_kind in kinds)
        return [entry for entry in lines if not naming or whole_word.search(entry.line.message)]

    @cached_property
    def _errors(self) -> dict[Resource, list[PodLogLine]]:
        return {workload: [entry for entry in lines if entry.error_kind] for workload, lines in self.logs.items()}

    def failing(self, workload: Resource, *kinds: ErrorKind, naming: str = "") -> list[PodLogLine]:
        """Return the error lines of these kinds, unless the workload has recovered, as most do after starting."""
        lines = self.error_lines(workload, *kinds, naming=naming)
        if not lines or not all(map(is_ready, self.cluster.pods(workload))) or self.troubled_pods(workload):
            return lines
        lasting = any(self.cluster.is_recent(entry.record.time or self.cluster.now, FAILING_SECONDS) for entry in lines)
        return lines if lasting and len(lines) >= FEWEST_FAILURES else []

    def lines(self, workload: Resource, pod: Resource, container: str) -> list[PodLogLine]:
        """Return a container's log or, if another pod of the workload was read in its place, that pod's."""
        alike = [entry for entry in self.logs.get(workload, ()) if entry.line.container == container]
        return [entry for entry in alike if entry.line.pod == pod.name] or alike

    def messages(self, about: Resource, *reasons: str) -> list[Message]:
        return [Message.of(event) for event in self.cluster.warnings(about, *reasons)]

    def unless_standing(self, fault: Fault, *parts: Resource) -> Fault | Cleared:
        """Clear a misconfiguration that is long-standing, unless it is asked about or a log shows harm."""
        parts = (fault.about, *fault.involves, *parts)
        harmed = any(isinstance(quote, Citation) for quote in fault.quotes)
        changed = max(part.changed for part in parts)
        asked = any(part.name in self.asked for part in (*parts, *fault.explains))
        if harmed or asked or not changed or self.cluster.is_recent(changed, STANDING_SECONDS):
            return fault
        if fault.about.kind in _EDITED_IN_PLACE and not fault.about.shows_edits:
            return undated(fault)
        return Cleared(fault.about, f"{fault.text} That has been so for {span(self.cluster.now - changed)}.")


def undated(fault: Fault) -> Fault:
    """Return a misconfiguration as a lead, since it may be minutes or years old."""
    text = f"{fault.text} Nothing shows since when; `kubectl get --show-managed-fields` would."
    return replace(fault, text=text, since=None, symptom=True, minor=True)


def sentences(*parts: str) -> str:
    """Join the parts that are not empty. One that ends in a quotation gets a full stop if another follows."""
    *first, last = [part for part in parts if part] or [""]
    return " ".join([*(part if part.endswith((".", ")", "…")) else f"{part}." for part in first), last])


Check: TypeAlias = Callable[[Context], Verdicts]


def last_restart(status: Fields) -> float | None:
    if not status.count("restartCount"):
        return None
    return status.time("lastState.terminated.finishedAt") or status.time("state.running.startedAt")


def squashed(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def is_typo(first: str, second: str) -> bool:
    """Return whether two names differ only by a typo."""
    first, second = squashed(first), squashed(second)
    longest = max(len(first), len(second))
    shared = sum(block.size for block in SequenceMatcher(None, first, second).get_matching_blocks())
    return longest - shared <= min(longest // LETTERS_PER_TYPO, 2)


def namespace_of(resource: Resource) -> Resource:
    """Return an object's namespace or, since kubectl's tables may not say which that is, the object itself."""
    return named("Namespace", "", resource.namespace) if resource.namespace else resource
