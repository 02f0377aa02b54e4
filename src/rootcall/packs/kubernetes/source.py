"""The interface that a live cluster and a recording share, so that tools and checks work on either."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from rootcall.packs.kubernetes.kinds import ApiKind
from rootcall.packs.kubernetes.objects import Raw, Resource, moment
from rootcall.plugin import BackendError, LogLine

LOG_LINES = 2000  # of one container; a crash's cause is near its end


class ForbiddenError(BackendError):
    """The credentials are good, but do not allow this."""


class AbsentError(BackendError):
    """The cluster does not serve this, or the recording does not hold it."""


@dataclass(frozen=True)
class LogRequest:
    pod: Resource
    container: str
    previous: bool = False
    since: float | None = None
    lines: int = LOG_LINES

    @property
    def label(self) -> str:
        return f"{self.pod.name}/{self.container}"


class Source(Protocol):
    name: str | None
    namespaces: Sequence[str]
    """The only ones to look in; empty for all."""
    home: str | None
    """The namespace to fall back on when the credentials cannot list across all."""
    recorded: bool
    logs_given: bool
    """Whether triage has its pods' logs already, as it has a bundle's."""

    @property
    def log_count(self) -> int:
        """How many containers' logs a recording holds."""

    def now(self) -> float: ...

    async def kind(self, text: str) -> ApiKind: ...

    async def add_ons(self) -> list[ApiKind]: ...

    async def objects(
        self, kind: ApiKind, namespace: str, labels: str = "", fields: str = "", keep: Callable[[Raw], Raw] = ...
    ) -> list[Raw]:
        """List trimmed objects. An empty namespace means all of them."""

    async def logs(self, request: LogRequest) -> list[LogLine]: ...


@runtime_checkable
class Runner(Protocol):
    """A source that can run a command in a container."""

    async def run(self, pod: Resource, container: str, argv: Sequence[str], seconds: float) -> dict[str, Any]: ...


def log_lines(text: str, label: str) -> list[LogLine]:
    """Read a container's log, whose lines may start with the kubelet's timestamps."""
    lines = []
    for line in text.split("\n"):
        stamp, _, rest = line.partition(" ")
        time = moment(stamp) if stamp[10:11] == "T" else None
        if (message := (rest if time else line).rstrip()).strip():
            lines.append(LogLine(time, label, message))
    return lines
