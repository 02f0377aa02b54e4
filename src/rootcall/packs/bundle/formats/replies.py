"""Reads saved answers to a query: Prometheus's, as its API or promtool gives them, and Grafana's data frames."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rootcall.packs.bundle.contents import Contents
from rootcall.packs.bundle.folder import File
from rootcall.packs.bundle.formats.legends import NAME, labels_in
from rootcall.packs.bundle.formats.series import read_series
from rootcall.packs.bundle.metrics_csv import check_cells
from rootcall.plugin import BackendError, InputError
from rootcall.sdk.errors import understood
from rootcall.sdk.times import LATEST


def read_replies(file: File, replies: Sequence[Any]) -> Contents:
    from rootcall.packs.prometheus.api import table_of

    with understood(f"{file.name}, a query's reply,", InputError):
        result = [series for reply in replies for series in _series(reply)]
        if not result:
            raise file.unknown("the reply to a query that matched no series")
        times = _times(file, result)
        check_cells(len(times) * len(result), file.name)
        try:
            table = table_of({"resultType": "matrix", "result": result}, times)
        except BackendError:
            raise InputError(f"{file.name} has a series that is not in the form of Prometheus's API") from None
    notes = ["one moment only, so save a range query"] if len(times) == 1 else []
    return read_series(file, "Prometheus reply", table, *notes)


def _series(reply: Any) -> Iterator[dict[str, Any]]:
    if isinstance(reply, list):
        yield from reply
    elif "metric" in reply:
        yield reply
    elif results := reply.get("response", reply).get("results"):
        yield from (series for query in results.values() for frame in query.get("frames", ()) for series in _of(frame))
    elif (data := reply.get("data", reply)).get("resultType") in ("scalar", "string"):
        yield {"metric": {}, "value": data["result"]}
    else:
        yield from data["result"] or ()


def _of(frame: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the series of one of Grafana's frames, whose first field is the time in milliseconds."""
    fields, columns = frame["schema"]["fields"], frame["data"]["values"]
    for field, values in zip(fields[1:], columns[1:], strict=True):
        if fields[0]["type"] == "time" and field["type"] == "number":
            labels = field.get("labels") or labels_in(field.get("config", {}).get("displayNameFromDS", ""))
            named = {} if field["name"].startswith("Value") else {NAME: field["name"]}
            pairs = [[time / 1e3, value] for time, value in zip(columns[0], values, strict=True) if value is not None]
            yield {"metric": named | labels, "values": pairs}


def _times(file: File, result: Sequence[dict[str, Any]]) -> Any:
    """Return the samples' times or, where each series was scraped at its own, even steps that they all fit."""
    each = [
        np.array([sample[0] for sample in samples], float)
        for series in result
        if (samples := series.get("values") or series.get("histograms") or ("value" in series and [series["value"]]))
    ]
    times, longest = np.unique(np.concatenate(each)), max(each, key=len)
    if not 0 <= times[0] <= times[-1] <= LATEST:
        raise InputError(f"{file.name} has a sample whose time is not in seconds since 1970")
    if len(longest) < 2 or np.diff(times).min(initial=np.inf) >= (step := float(np.median(np.diff(longest)))) / 2:
        return times
    check_cells(count := round((times[-1] - times[0]) / step) + 1, file.name)
    return times[0] + step * np.arange(count)
