"""Tells JSON documents apart by their shape, and reads those that hold traces, alerts or a bundle's own records."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from rootcall.packs.bundle import own_files
from rootcall.packs.bundle.contents import MOST_NAMED, Contents, of_records
from rootcall.packs.bundle.folder import File
from rootcall.packs.bundle.formats.noise import after_noise
from rootcall.packs.bundle.formats.peers import Peer, peers_in, with_peers
from rootcall.packs.bundle.records import MAX_RECORDS, spans_in_order
from rootcall.plugin import InputError, Span
from rootcall.sdk.text import listed, parsed_json, shortened

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_LOG_LINE = re.compile(r'\n\{.{0,2000}"(?:msg|message|log)" ?:.*\}\n')


def documents(text: str, name: str, said: list[str] | None = None) -> Iterator[Any]:
    """Yield JSON documents that follow one another. kubectl's messages between them are added to `said`."""
    position, decoder = 0, json.JSONDecoder(strict=False)
    while position < len(text):
        try:
            document, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            is_cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
            problem = "it is cut short" if is_cut else error.msg.removesuffix(" at").lower()
            raise InputError(f"{name} is not valid JSON: {problem} at line {error.lineno}") from None
        except (RecursionError, ValueError):
            raise InputError(f"{name} nests too deeply, or holds a number too long, to be read") from None
        yield parsed_json(text[position:end], name) if _SURROGATE.search(text, position, end) else document
        position, between = after_noise(text, end)
        if said is not None:
            said += between


def read_json(file: File, text: str, said: list[str]) -> Contents | None:
    """Read a JSON file, or return None if it may be a log."""
    if "cluster-resources" in file.path.parts or "\n==== START logs for container " in text:
        from rootcall.packs.bundle.formats import clusters

        is_support = "cluster-resources" in file.path.parts
        return clusters.read_resource(file, text) if is_support else clusters.read_dump(file, text, said)
    rest = documents(text.replace("\xa0", " "), file.name, said)  # as a paste from a web page has them
    try:
        first = next(rest)
    except InputError:
        if _LOG_LINE.search(text, 0, 2**16):  # a log whose first line was cut
            return None
        raise
    every = chain([first], rest)
    sample = first[0] if isinstance(first, list) and first else first
    if isinstance(first, list) and first and all(map(own_files.is_edge, first)):
        return own_files.topology(file)
    if not isinstance(sample, dict):
        return None
    keys = {str(key).strip().lower() for key in _inner(sample)}
    if keys & {"resourcespans", "batches"} or {"spans", "processes"} <= keys:
        return _traces(file, every)
    if _holds_series(sample, keys):
        from rootcall.packs.bundle.formats.replies import read_replies

        return read_replies(file, list(every))
    if _is_object(sample):
        from rootcall.packs.bundle.formats.clusters import read_objects

        return read_objects(file, every, said)
    if "alerts" in keys or {"labels", "startsat"} <= keys:
        from rootcall.packs.alertmanager.payload import signal_of

        alert = signal_of(first, file.name)
        return Contents("alert", alert.title, alert=alert)
    if {"time", "component", "kind"} <= keys and "message" not in keys:
        return own_files.changes(file)
    _refuse_failure(file, sample)
    return None


def _inner(document: dict[str, Any]) -> dict[str, Any]:
    """Return what an API's envelope holds, or the first of those things."""
    for key in ("data", "result", "trace", "response"):
        held = document.get(key)
        held = held[0] if isinstance(held, list) and held else held
        if isinstance(held, dict) and len(document) <= 6 and not {"kind", "message", "msg"} & document.keys():
            return held
    return document


def _holds_series(document: dict[str, Any], keys: set[str]) -> bool:
    inner = _inner(document)
    if "resulttype" in keys:
        return inner.get("resultType") != "streams"
    is_series = isinstance(inner.get("metric"), dict) and bool(keys & {"values", "value", "histograms"})
    return is_series or isinstance(inner.get("results"), dict)


def _is_object(document: dict[str, Any]) -> bool:
    """Return whether this is one of Kubernetes' objects, or a list of them."""
    if isinstance(items := document.get("items", False), list) or items is None:
        is_bare = bool(items) and isinstance(items[0], dict) and "metadata" in items[0]  # type: ignore[index]
        return is_bare or str(document.get("kind")).endswith("List")
    return "kind" in document and isinstance(document.get("metadata"), dict) and document["kind"] != "Status"


def _refuse_failure(file: File, reply: dict[str, Any]) -> None:
    """Say so if an API's error, or its empty answer, was saved in place of data."""
    if reply.get("status") == "error" and "errorType" in reply:
        raise InputError(f"{file.name} is an error from Prometheus: {shortened(str(reply.get('error')), 200)}")
    if reply.get("kind") == "Status":
        raise InputError(f"{file.name} is an error from Kubernetes: {shortened(str(reply.get('message')), 200)}")
    if reply.keys() <= {"data", "total", "limit", "offset", "errors"} and not reply.get("data", True):
        raise file.unknown("a search that found no traces")
    if "resourceMetrics" in reply:
        raise file.unknown("OTLP metrics, which are not read; save a range query or a panel's CSV")


def _traces(file: File, every: Iterable[Any]) -> Contents:
    spans: list[Span] = []
    read_as, lost, peers = "", list[str](), list[Peer]()
    try:
        for number, part in enumerate(_parts(every), 1):
            read_as = "Jaeger traces" if isinstance(part, dict) and "spans" in part else "OTLP traces"
            try:
                own, called = _spans(part), list(peers_in(part if "spans" in part else _inner(part)))
                spans += own
                peers += called
            except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError):
                which = f"{'trace' if read_as == 'Jaeger traces' else 'batch'} {number}"
                lost.append(f"{file.name}, {which}: a span lacks its ids, its service or its times")
    except InputError as error:
        lost.append(str(error))  # a collector may still be writing it
    if lost and not spans:
        raise InputError(lost[0])
    if len(spans) > MAX_RECORDS:
        raise InputError(f"{file.name} holds more than the limit of {MAX_RECORDS:,} spans")
    if not spans:
        raise file.unknown("an export with no spans in it")
    spans, silent = with_peers(spans, peers)
    notes = [f"{len(spans) - len(peers):,} of them added for what they call"] if silent else []
    contents = of_records(read_as, spans_in_order(spans), *notes, *(["some of it is damaged"] if lost else []))
    gaps = [f"Some traces could not be read: {why}." for why in lost[:1]]
    if silent:
        gaps.append(f"Only callers' spans show {listed(silent, MOST_NAMED)}, and those include the network's part.")
    return replace(contents, blind_spots=gaps, partial=bool(lost), outside=[name for name in silent if "." in name])


def _parts(every: Iterable[Any]) -> Iterator[Any]:
    """Yield each of Jaeger's traces, and each of OTLP's requests."""
    for document in every:
        for part in document if isinstance(document, list) else [document]:
            traces = part.get("data") if isinstance(part, dict) else None
            yield from traces if isinstance(traces, list) else [part]


def _spans(part: dict[str, Any]) -> Sequence[Span]:
    if "spans" in part:
        from rootcall.packs.jaeger.api import trace_of

        return trace_of(part)
    from rootcall.packs.otlp import spans_of

    inner = _inner(part)
    return spans_of(inner.get("resourceSpans") or inner.get("batches") or ())
