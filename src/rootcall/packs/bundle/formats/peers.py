"""Finds the databases and outside hosts in traces, which send no spans and are seen only in their callers'."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rootcall.plugin import Span

_PEER_KEYS = ("peer.service", "server.address", "net.peer.name", "peer.hostname")
_STATUS_KEYS = ("http.response.status_code", "http.status_code")
_CLIENT = (3, "SPAN_KIND_CLIENT", "client")
_NAME = re.compile(r"(?!localhost\b)([A-Za-z][\w.-]{0,252})(?::\d+)?")


def peers_in(part: Mapping[str, Any]) -> Iterator[str]:
    """Yield whom each span of a Jaeger trace or an OTLP request calls, in order, or "" if it does not say."""
    for span in part.get("spans", ()):
        tags = {tag["key"]: tag["value"] for tag in span.get("tags") or ()}
        yield _peer(tags.get("span.kind"), tags)
    for batch in part.get("resourceSpans") or part.get("batches") or ():
        for scope in batch.get("scopeSpans") or batch.get("instrumentationLibrarySpans") or ():
            for span in scope.get("spans", ()):
                pairs = (span.get("attributes") or ()) if span.get("kind") in _CLIENT else ()
                tags = {pair.get("key"): next(iter((pair.get("value") or {}).values()), "") for pair in pairs}
                yield _peer(span.get("kind"), tags)


def _peer(kind: object, tags: Mapping[str, Any]) -> str:
    """A request that was turned down with a 4xx is the caller's own mistake, so it has no peer."""
    if kind not in _CLIENT or any(str(tags.get(key)).startswith("4") for key in _STATUS_KEYS):
        return ""
    names = (_NAME.fullmatch(str(tags[key])) for key in _PEER_KEYS if tags.get(key))
    return next((name[1].lower() for name in names if name), "")


def given_to_peers(spans: Sequence[Span], peers: Sequence[str]) -> tuple[list[Span], list[str]]:
    """Give each call to its peer, if that peer is never seen to answer. Returns the spans, and those peers."""
    parents = {(span.trace_id, span.parent_id) for span in spans}
    services = {span.service.lower() for span in spans}
    answering = {peer for span, peer in zip(spans, peers, strict=True) if (span.trace_id, span.span_id) in parents}
    silent = {peer for peer in set(peers) - answering - services if peer and peer.partition(".")[0] not in services}
    given, used = [], set()
    for span, peer in zip(spans, peers, strict=True):
        if peer in silent and span.parent_id:
            used.add(name := _short(peer))
            given.append(span._replace(service=name, operation=f"{span.operation} (called by {span.service})"))
        else:
            given.append(span)
    return given, sorted(used)


def _short(host: str) -> str:
    """Return a Kubernetes Service's name without its namespace, and any other host as it is."""
    return host.partition(".")[0] if ".svc." in f"{host}." else host
