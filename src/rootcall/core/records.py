"""Log lines and spans in the one shape that every pack gives them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rootcall.core.frozen import frozen
from rootcall.core.times import clock


class LogLine(NamedTuple):
    time: float | None
    service: str
    message: str
    trace_id: str = ""
    span_id: str = ""
    level: str = ""
    """As the source gives it, if it keeps the level apart from the message."""
    pod: str = ""
    """The instance that wrote it: a pod, a host, or the folder of one of several files of one name."""
    container: str = ""
    previous: bool = False
    """Whether it is from the container's run before this one."""


_RARE_FIELDS = ("level", "pod", "container", "previous")


class Span(NamedTuple):
    trace_id: str
    span_id: str
    parent_id: str
    service: str
    operation: str
    start: float
    duration: float
    """In seconds, like every duration."""
    error: bool = False


@frozen(eq=False)
class Logs:
    rows: Sequence[LogLine]

    def __len__(self) -> int:
        return len(self.rows)

    def plain(self) -> list[dict[str, Any]]:
        """Return the lines as JSON values. Fields that few sources have are left out where they are empty."""
        return [
            {name: value for name, value in row._asdict().items() if value or name not in _RARE_FIELDS}
            for row in self.rows
        ]

    def lines(self) -> Iterator[str]:
        for row in self.rows:
            yield f"{'--:--:--' if row.time is None else clock(row.time)} {row.service} {row.message}"


@frozen(eq=False)
class Spans:
    rows: Sequence[Span]

    def __len__(self) -> int:
        return len(self.rows)

    def plain(self) -> list[dict[str, Any]]:
        return [row._asdict() for row in self.rows]

    def lines(self) -> Iterator[str]:
        for row in self.rows:
            outcome = " error" if row.error else ""
            yield (
                f"{clock(row.start)} {row.service} {row.operation} {row.duration * 1e3:.3f}ms{outcome} "
                f"trace={row.trace_id} span={row.span_id} parent={row.parent_id}"
            )
