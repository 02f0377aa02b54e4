"""Finds a log record's message, service, level and ids, whichever shipper or library named its fields."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from rootcall.core.records import LogLine
from rootcall.core.redaction import redacted
from rootcall.core.values import Strict
from rootcall.logs.access import ACCESS_KEYS
from rootcall.logs.mentions import PEER_KEYS
from rootcall.logs.numbers import measured_fields
from rootcall.logs.records import REQUEST_ID_KEYS

__all__ = [
    "LEVEL",
    "MESSAGE",
    "NAMESPACE",
    "FieldNames",
    "first",
    "flattened",
    "line_of",
    "plain_line",
    "telling_pairs",
]

# Elastic's common schema, OpenTelemetry, Fluent Bit, Datadog, Docker, journald, and the usual libraries.
MESSAGE = (
    *("message", "msg", "log", "body", "body.text", "body.structured.message", "body.structured.msg"),
    *("@m", "@mt", "event", "text"),
)
"""The usual names of the field that holds a log record's message."""
LEVEL = (
    *("level", "log.level", "severity", "severity_text", "severityText", "severity.text", "levelname", "lvl", "@l"),
    "body.structured.level",
)
"""The usual names of the field that holds a log record's level."""
SERVICE = (
    *("service", "service.name", "service_name", "serviceName", "resource.service.name"),
    *("resource.attributes.service.name", "app", "application", "kubernetes.labels.app"),
    *("kubernetes.labels.app_kubernetes_io/name", "kubernetes.container.name", "kubernetes.container_name"),
    *("resource.attributes.k8s.container.name", "container.name", "container_name", "syslog_identifier"),
)
_K8S = ("k8s", "resource.k8s", "resource.attributes.k8s")  # where exporters put OpenTelemetry's attributes
NAMESPACE = ("kubernetes.namespace", "kubernetes.namespace_name", *(f"{place}.namespace.name" for place in _K8S))
"""The usual names of the field that holds a log record's Kubernetes namespace."""
_POD = ("pod", "pod_name", "kubernetes.pod.name", "kubernetes.pod_name", *(f"{place}.pod.name" for place in _K8S))
_CONTAINER = ("kubernetes.container.name", "kubernetes.container_name", *(f"{place}.container.name" for place in _K8S))
_TRACE = ("trace_id", "trace.id", "traceid", "dd.trace_id")
_SPAN = ("span_id", "span.id", "spanid", "dd.span_id")
_DETAIL = (
    *("error.message", "error", "err.message", "err", "exception.message", "attr.error.errmsg"),
    *("attributes.exception.message", "body.structured.error"),
)
_STACK = (
    *("error.stack_trace", "error.stack", "err.stack", "stack_trace", "stacktrace", "stack", "traceback", "exc_info"),
    *("exception", "@x", "attributes.exception.stacktrace"),
)
_LEVELS = {
    **dict.fromkeys(("warn", "warning", "40"), "WARN"),
    **dict.fromkeys(("err", "error", "severe", "50"), "ERROR"),
    **dict.fromkeys(("fatal", "panic", "crit", "critical", "alert", "emerg", "emergency", "60"), "FATAL"),
}
_SAYS_LEVEL = re.compile(r"\s|.{0,80}?\b(?:WARN(?:ING)?|ERROR|SEVERE|FATAL|CRIT(?:ICAL)?|PANIC)\b|[\w.]+=.*\blevel=")
_TRACE_ID = re.compile(r"""(?i)\btrace[_.]?id"?[=:] ?"?([0-9a-f]{16,32})\b""")
_SPAN_ID = re.compile(r"""(?i)\bspan[_.]?id"?[=:] ?"?([0-9a-f]{16,20})\b""")
_BARE = re.compile(r'[^\s,;"]+')
_NAME = re.compile(r"[a-z_][\w.]*")
_DEEPEST = 4


class FieldNames(Strict):
    """The user's names for fields, tried before the usual ones. A dot goes into an object."""

    time: str | None = None
    """The field that holds a line's time, if it is not a usual one such as `@timestamp`."""
    service: str | None = None
    """The field that names the service. In each of these, a dot reaches into an object, as in
    `kubernetes.labels.app`."""
    message: str | None = None
    """The field that holds the text of the line."""
    level: str | None = None
    """The field that holds the severity, such as `ERROR`."""


def flattened(record: Mapping[str, Any], prefix: str = "", depth: int = 0) -> dict[str, Any]:
    """Flatten nested objects into dotted keys in lower case: `{"A": {"b": 1}}` becomes `{"a.b": 1}`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat[name := prefix + key.strip().lower()] = value
        if isinstance(value, dict) and depth < _DEEPEST:
            flat |= flattened(value, f"{name}.", depth + 1)
    return flat


def first(flat: Mapping[str, Any], names: Iterable[str | None]) -> str:
    """Return the first of these fields that holds a text or a number."""
    return _first(flat, _lowered(tuple(names)))


def _first(flat: Mapping[str, Any], lowered: tuple[str, ...]) -> str:
    for name in lowered:
        if name in flat and type(value := flat[name]) in (str, int, float) and value != "":
            return str(value)
    return ""


@lru_cache(maxsize=2**10)
def _candidates(
    keys: tuple[str, ...], message: str | None, level: str | None, service: str | None
) -> tuple[tuple[str, ...], ...]:
    """Return, for each part of a line, the keys that may hold it. Most of a log's records have the same keys."""
    levels = (level, *LEVEL, "s" if "t.$date" in keys else None)
    parts = ((message, *MESSAGE), _DETAIL, _STACK, levels, (service, *SERVICE), _TRACE, _SPAN, _POD, _CONTAINER)
    return tuple(tuple(name for name in _lowered(names) if name in keys) for names in parts)


@lru_cache(maxsize=2**8)
def _lowered(names: tuple[str | None, ...]) -> tuple[str, ...]:
    return tuple(name.lower() for name in names if name)


def line_of(flat: Mapping[str, Any], time: float | None, service: str, names: FieldNames) -> LogLine:
    """Return a flattened log record as a `LogLine`. `service` is used if the record names none."""
    candidates = _candidates(tuple(flat), names.message, names.level, names.service)
    text, detail, stack, level, named, trace, span, pod, container = [
        _first(flat, keys) if keys else "" for keys in candidates
    ]
    text, trace, span = text.rstrip("\r\n"), trace.strip().lower(), span.strip().lower()
    if not text and flat.get("message") != "":
        body = flat.get("message") or flat.get("body.structured")
        text = json.dumps(body or {name: value for name, value in flat.items() if not isinstance(value, dict)})
    elif not text.startswith("{"):
        text = text if detail in text else f"{text}: {detail}"
        head, *rest = text.split("\n", 1)
        text = "\n".join([" ".join([head, *telling_pairs(flat)]), *rest, *([] if stack in text else [stack])])
    line = plain_line(time, named.strip() or service, text, level)
    ids = (trace, span) if trace or span else (line.trace_id, line.span_id)
    return LogLine(time, line.service, line.message, *ids, line.level, pod, container)


def telling_pairs(flat: Mapping[str, Any]) -> list[str]:
    """Return the fields that the log engine reads, as `name=value`: the request, the other party, and measurements."""
    pairs = []
    for name in _wanted_fields(tuple(flat)):
        value = flat[name]
        is_level = name == "status" and not str(value).isdecimal()
        if type(value) in (str, int, float) and value not in ("", "-") and not is_level:
            text = str(value)
            text = (redacted(text) if "@" in text else text).partition("?")[0]  # a URL's password may hold a ?
            pairs.append(f"{name}={text if _BARE.fullmatch(text) else json.dumps(text)}")
    return pairs


@lru_cache(maxsize=2**10)
def _wanted_fields(names: tuple[str, ...]) -> tuple[str, ...]:
    wanted = {*ACCESS_KEYS, *PEER_KEYS, *REQUEST_ID_KEYS, *measured_fields(names)}.difference(_TRACE)
    return tuple(name for name in names if name in wanted and _NAME.fullmatch(name))


def plain_line(time: float | None, service: str, text: str, level: str = "") -> LogLine:
    """Return a line of plain text as a `LogLine`.

    A level of warning or worse is also put into the text, since people look there.
    """
    trace = _TRACE_ID.search(text)
    span = trace and _SPAN_ID.search(text)
    ids = (trace[1].lower() if trace else "", span[1] if span else "")
    return LogLine(time, service, _with_level(text, level), *ids, level.strip())


def _with_level(text: str, level: str) -> str:
    word = _LEVELS.get(level.strip().lower())
    says_so = text.startswith("{") and re.search(r'"(?:level|severity)\w*"', text)
    return text if not word or says_so or _SAYS_LEVEL.match(text) else f"{word} {text}"
