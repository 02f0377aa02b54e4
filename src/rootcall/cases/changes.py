"""Takes in the changes that people and pipelines send, from the API and from the command line alike."""

from collections.abc import Mapping
from typing import Any

from pydantic import ConfigDict

from rootcall.core.changes import ChangeRecord
from rootcall.core.errors import InputError
from rootcall.core.text import lower_keys
from rootcall.core.times import MINUTE, Window, iso, parse_time, span
from rootcall.core.values import validated
from rootcall.gateway import Redactor

MOST_AT_ONCE = 1000
SKEW_SECONDS = 5 * MINUTE  # by which a sender's clock may be ahead of ours


class SentChange(ChangeRecord):
    """A change that was made. Its time may also be written like `now` or `10m ago`."""

    model_config = ConfigDict(extra="forbid")  # a misspelt key would silently lose its value


def read_sent(body: Any, redactor: Redactor, now: float) -> list[ChangeRecord]:
    """Return one change or a list of them, redacted. If any is wrong, all are refused."""
    if not isinstance(body, list):
        return [_read_one(body, "the change", redactor, now)]
    if not 0 < len(body) <= MOST_AT_ONCE:
        raise InputError(f"send between 1 and {MOST_AT_ONCE:,} changes at once, not {len(body):,}")
    return [_read_one(item, f"change {number}", redactor, now) for number, item in enumerate(body, 1)]


def window_of(since: str | None, until: str | None, now: float) -> Window:
    """Return the time that a listing covers, which is all of it by default."""
    return Window(
        start=parse_time(since, now) if since else 0, end=parse_time(until, now) if until else now + SKEW_SECONDS
    )


def _read_one(sent: Any, where: str, redactor: Redactor, now: float) -> ChangeRecord:
    fields = lower_keys(sent, where)
    fields = redactor.data(fields | _links(fields, redactor))
    if written := str(fields.get("time") or "").strip():
        try:
            fields["time"] = time = parse_time(written, now)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if time > now + SKEW_SECONDS:
            problem = f"{iso(time)} is {span(time - now)} in the future"
            raise InputError(f"{where}: {problem}; record a change once it is made, and give its time a zone")
    return ChangeRecord(**dict(validated(SentChange, fields, where)))


def _links(fields: Mapping[str, Any], redactor: Redactor) -> dict[str, str | None]:
    """Drop a link that has a secret in it, since percent-encoding can hide one from redaction."""
    return {"url": redactor.link(fields["url"])} if isinstance(fields.get("url"), str) else {}
