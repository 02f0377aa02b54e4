"""Prometheus's HTTP API: its envelope, its errors, and its results as neutral series."""

import contextlib
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any
from urllib.parse import urlencode

import numpy as np

from rootcall.packs.prometheus.settings import Settings
from rootcall.plugin import BackendError, SeriesTable, Window
from rootcall.sdk.http import HttpClient, StatusError
from rootcall.sdk.metrics import Floats
from rootcall.sdk.times import iso

Fields = Sequence[tuple[str, str]]
TYPE = "__type__"  # the label that marks a native histogram, whose values are its counts of observations
_ABOUT_THE_QUERY = re.compile(r"PromQL |\d+ more (?:warning |info )?annotations omitted")


@dataclass(frozen=True)
class Answer:
    data: Any
    warnings: tuple[str, ...]
    partial: bool
    """Whether the server says that some of its data was unavailable."""


class Api:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._http = HttpClient("Prometheus", settings)
        self._http.compacted = _compact
        self._post = "POST"

    async def close(self) -> None:
        await self._http.close()

    async def probe(self) -> str:
        """Run a query, since not every server with this API has a health endpoint."""
        began = time.monotonic()
        await self.call("query", [("query", "vector(1)")], dict, post=True)
        return f"{self._settings.address} answered a query in {(time.monotonic() - began) * 1e3:.0f} ms"

    async def call(self, path: str, fields: Fields, shape: type, *, post: bool = False) -> Answer:
        method = self._post if post else "GET"
        try:
            reply = await self._http.json(method, f"/api/v1/{path}", fields)
        except StatusError as error:
            if method == "GET" or error.status not in (403, 405, 501):
                raise
            reply = await self._http.json("GET", f"/api/v1/{path}", fields)  # a read-only proxy may refuse POST
            self._post = "GET"
        body = reply.body if isinstance(reply.body, dict) else {}
        if body.get("status") != "success":
            problem = body.get("error") or body.get("message") or "that is not the Prometheus API; check the URL"
            hint = "; ask for less, do not repeat it unchanged" if reply.status in (422, 503) else ""
            raise StatusError(reply.status, f"Prometheus answered {reply.status}: {problem}{hint}")
        if not isinstance(data := body.get("data") or shape(), shape):
            raise BackendError("Prometheus answered in a shape that its API does not have")
        warnings, infos = ([str(note) for note in body.get(key) or ()] for key in ("warnings", "infos"))
        # PromQL's own remarks are about the query; any other warning is about the data.
        partial = bool(body.get("isPartial")) or not all(map(_ABOUT_THE_QUERY.match, warnings))
        return Answer(data, (*warnings, *infos), partial)

    def link(self, query: str, window: Window) -> str:
        fields = {
            "g0.expr": query,
            "g0.tab": int(not window.seconds),
            "g0.end_input": iso(window.end)[:-1].replace("T", " "),
        }
        fields["g0.range_input"] = f"{max(window.seconds, 60):.0f}s"
        return f"{self._settings.address}/graph?{urlencode(fields, errors='replace')}"


def table_of(data: dict[str, Any], times: Floats | None) -> SeriesTable:
    """Lay a result out on `times`, or on its own sample times. Values that are not finite become gaps."""
    try:
        result = data["result"] or []
        if data["resultType"] == "scalar":
            result = [{"metric": {}, "value": result}]
        if times is None:
            times = np.array(sorted({stamp for series in result for stamp in _samples(series)[:, 0].tolist()}))
        values = np.full((len(result), len(times)), np.nan)
        middles = (times[1:] + times[:-1]) / 2
        for row, series in enumerate(result):
            stamps, numbers = _samples(series).T
            values[row, np.searchsorted(middles, stamps)] = numbers
        labels = [{str(name): str(value) for name, value in series["metric"].items()} for series in result]
        for own, series in zip(labels, result, strict=True):
            own |= {TYPE: "histogram"} if series.keys() & {"histogram", "histograms"} else {}
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError):
        raise BackendError("Prometheus answered in a shape that its API does not have") from None
    values[~(np.abs(values) < 1e100)] = np.nan
    return SeriesTable(times, labels, values)


def sample_times(data: dict[str, Any]) -> int:
    """Return how many columns a result would have on its own times."""
    found = (series.get("values") for series in data.get("result") or () if isinstance(series, dict))
    return len({stamp for samples in found if isinstance(samples, np.ndarray) for stamp in samples[:, 0].tolist()})


def _compact(found: dict[str, Any]) -> dict[str, Any]:
    """Turn a series' samples into an array, which takes a tenth of the memory. `table_of` reports malformed ones."""
    if isinstance(found.get("metric"), dict) and isinstance(found.get("values"), list):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            found["values"] = _array(found["values"])
    return found


def _array(pairs: list[Any]) -> Floats:
    return np.fromiter(map(float, chain.from_iterable(pairs)), float).reshape(len(pairs), 2)


def _samples(series: dict[str, Any]) -> Floats:
    """Return rows of a time and a value. A native histogram's value is its count of observations."""
    plain = series.get("values")
    if not isinstance(plain, np.ndarray):
        plain = _array(plain or ([series["value"]] if "value" in series else []))
    native = series.get("histograms") or ([series["histogram"]] if "histogram" in series else [])
    return (
        np.concatenate([plain, _array([(stamp, histogram["count"]) for stamp, histogram in native])])
        if native
        else plain
    )
