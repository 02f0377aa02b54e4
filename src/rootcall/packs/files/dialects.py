"""Gives the usual names to the fields of JSON records that have names of their own."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from rootcall.sdk.feeds.fields import MESSAGE, first

_REQUEST = re.compile(r"([A-Z]{3,7}) (/\S*) HTTP/")
_GOOGLE = {
    "message": ("textpayload", "jsonpayload.message", "jsonpayload.msg"),
    "service": tuple(f"resource.labels.{name}_name" for name in ("service", "function", "container")),
    "pod": ("resource.labels.pod_name",),
    "method": ("httprequest.requestmethod",),
    "url": ("httprequest.requesturl",),
    "status": ("httprequest.status",),
}
# The codes that are the server's fault, which gRPC's interceptors log at whatever level they were set to.
_GRPC_FAILURES = ("Unknown", "DeadlineExceeded", "Internal", "Unavailable", "DataLoss")
_COUNT_NAME = re.compile(r"(?:\w+[._])?(?:fail(?:ed|ures)|errors|errored|rejected|dropped)(?:_?count)?|error_?count")
_OUTCOME_NAMES = ("status", "result", "outcome", "state")
_BAD_OUTCOME = re.compile(r"(?i)fail(?:ed|ure)?|error|timeout|timed_out")


def with_usual_names(flat: dict[str, Any]) -> dict[str, Any]:
    """Return a flattened record of Google Cloud Logging, nginx or gRPC, or one that reports failed work."""
    if "insertid" in flat:
        return {name: value for name, own in _GOOGLE.items() if (value := first(flat, own))} | flat
    if "request" in flat and (request := _REQUEST.match(first(flat, ["request"]))):
        said = {} if first(flat, MESSAGE) else {"message": "request"}
        return {"method": request[1], "path": request[2]} | said | flat
    if (code := flat.get("grpc.code")) in _GRPC_FAILURES:
        return flat | {"level": "error", "message": f"{first(flat, ['message', 'msg'])} grpc.code={code}".strip()}
    if _may_report_failures(tuple(flat)):
        return _with_failures(flat)
    return flat


@lru_cache(maxsize=2**10)
def _may_report_failures(names: tuple[str, ...]) -> bool:
    return any(name in _OUTCOME_NAMES or name == "success" or _is_count(name) for name in names)


def _is_count(name: str) -> bool:
    return bool(_COUNT_NAME.fullmatch(name))


def _with_failures(flat: dict[str, Any]) -> dict[str, Any]:
    """Put the fields that report failed work into the message, which is all that is kept of a record."""
    message, said = first(flat, MESSAGE), failures_in(flat)
    said = [pair for pair in said if pair.lower() != "status=error"]  # which is Datadog's level
    is_plain = bool(message) and message[0] != "{" and "\n" not in message
    return flat | {"message": " ".join([message, *said])} if said and is_plain else flat


def failures_in(fields: Mapping[str, Any]) -> list[str]:
    """Return the fields that report failed work, such as `failed=12` or `result=error`."""
    return [
        f"{name}={value}"
        for name, value in fields.items()
        if (name in _OUTCOME_NAMES and _BAD_OUTCOME.fullmatch(str(value)))
        or (name == "success" and str(value).lower() == "false")
        or (_is_count(name) and str(value).isdecimal() and str(value).strip("0"))
    ]
