"""Spans from OTLP as JSON, which leaves out whatever is zero or empty."""

import re
from base64 import b64decode
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rootcall.plugin import Span
from rootcall.sdk.feeds.traces import checked_span


def spans_of(resource_spans: Iterable[Mapping[str, Any]]) -> list[Span]:
    return [span for batch in resource_spans for span in _spans(batch)]


def _spans(batch: Mapping[str, Any]) -> Iterator[Span]:
    attributes = {
        attribute["key"]: attribute.get("value", {}) for attribute in batch.get("resource", {}).get("attributes", ())
    }
    service = str(attributes.get("service.name", {}).get("stringValue", "unnamed"))
    for scope in batch.get("scopeSpans") or batch.get("instrumentationLibrarySpans") or ():
        for span in scope.get("spans", ()):
            start, end = int(span["startTimeUnixNano"]), int(span.get("endTimeUnixNano", 0))
            ids = [_hex(span.get(key, "")) for key in ("traceId", "spanId", "parentSpanId")]
            failed = span.get("status", {}).get("code") in (2, "STATUS_CODE_ERROR")
            yield checked_span(ids, service, str(span.get("name", "")), start / 1e9, (end - start) / 1e9, failed)


def _hex(text: str) -> str:
    """Return an id in hexadecimal. OTLP writes it so, but servers that use protobuf's own JSON write base64."""
    return text if re.fullmatch(r"(?:[0-9a-fA-F]{16})*", text) else b64decode(text, validate=True).hex()
