"""Finds the databases and outside hosts in traces, which send no spans and are seen only in their callers'."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rootcall.plugin import Span

_PEER_KEYS = ("peer.service", "server.address", "net.peer.name", "peer.hostname")
_STATUS_KEYS = ("http.response.status_code", "http.status_code")
_CLIENT = (3, "SPAN_KIND_CLIENT", "client")
_MISTAKE = re.compile(r"4(?!29)")  # as in logs, a rate limit is the fault of whoever sets it
_NAME = re.compile(r"(?!localhost\b)([A-Za-z][\w.-]{0,252})(?::\d+)?")


class Peer(NamedTuple):
    host: str
    """Empty if the span does not say whom it calls."""
    refused: bool = False
    """Whether it answered with a 4xx that shows a mistake of the caller's."""


_NONE = Peer("")


def peers_in(part: Mapping[str, Any]) -> Iterator[Peer]:
    """Yield whom each span of a Jaeger trace or an OTLP request calls, in order."""
    for span in part.get("spans", ()):
        tags = {tag["key"]: tag["value"] for tag in span.get("tags") or ()}
        yield _peer(tags.get("span.kind"), tags)
    for batch in part.get("resourceSpans") or part.get("batches") or ():
        for scope in batch.get("scopeSpans") or batch.get("instrumentationLibrarySpans") or ():
            for span in scope.get("spans", ()):
                pairs = (span.get("attributes") or ()) if span.get("kind") in _CLIENT else ()
                tags = {pair.get("key"): next(iter((pair.get("value") or {}).values()), "") for pair in pairs}
                yield _peer(span.get("kind"), tags)


def _peer(kind: object, tags: Mapping[str, Any]) -> Peer:
    if kind not in _CLIENT:
        return _NONE
    names = (_NAME.fullmatch(str(tags[key])) for key in _PEER_KEYS if tags.get(key))
    refused = any(_MISTAKE.match(str(tags.get(key))) for key in _STATUS_KEYS)
    return next((Peer(name[1].lower(), refused) for name in names if name), _NONE)


def with_peers(spans: Sequence[Span], peers: Sequence[Peer]) -> tuple[list[Span], list[str]]:
    """Add, under each call to a peer that is never seen to answer, the span that it would have sent.

    Return the spans, and those peers.
    """
    parents = {(span.trace_id, span.parent_id) for span in spans}
    services = {span.service.lower() for span in spans}
    calls = [(span, peer) for span, peer in zip(spans, peers, strict=True) if peer.host]
    seen = services | {peer.host for span, peer in calls if (span.trace_id, span.span_id) in parents}
    added = [
        span._replace(
            span_id=f"{span.span_id}-peer",
            parent_id=span.span_id,
            service=_short(peer.host),
            error=span.error and not peer.refused,
        )
        for span, peer in calls
        if span.parent_id and seen.isdisjoint((peer.host, peer.host.partition(".")[0]))
    ]
    return [*spans, *added], sorted({span.service for span in added})


def _short(host: str) -> str:
    """Return a Kubernetes Service's name without its namespace, and any other host as it is."""
    return host.partition(".")[0] if ".svc." in f"{host}." else host
