"""The `prom_*` tools, and the guardrails that keep a query from hurting the server or the model."""

import asyncio
import math
import re
from collections import Counter
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from rootcall.packs.prometheus import confinement, promql
from rootcall.packs.prometheus.api import Answer, Api, Fields, sample_times, table_of
from rootcall.packs.prometheus.settings import Settings
from rootcall.plugin import InputError, Result, SeriesTable, Tool, Window, redacted, tool
from rootcall.sdk.metrics import Floats
from rootcall.sdk.text import listed
from rootcall.sdk.times import parse_duration, span, time_asked
from rootcall.sdk.timeseries import most_notable

USUAL_POINTS = 240  # when no step is asked for
FEW_NAMES = 60
PARTIAL = "the server says that this is only part of its data"

Limit = Annotated[int, Field(ge=1)]
Selector = Annotated[str, 'a selector, like up{job="api"}']


class PrometheusTools:
    def __init__(self, api: Api, settings: Settings) -> None:
        self._api, self._settings = api, settings

    def tools(self) -> list[Tool]:
        by_query, by_match = confinement.by("query"), confinement.by("match", selector=True)
        listings = (self.prom_metrics, self.prom_labels, self.prom_label_values)
        return [
            *(tool(function, digest=names_digest, confined=by_match) for function in listings),
            tool(self.prom_query, confined=by_query),
            tool(self.prom_range, confined=by_query),
            tool(self.prom_series, confined=by_match),
            tool(self.prom_metadata),
            tool(self.prom_rules),
            tool(self.prom_buildinfo, confined=lambda _given, _allowed: True),
        ]

    async def prom_metrics(
        self, window: Window, match: Annotated[str, "words, a|b, or a selector"] = "", limit: Limit | None = None
    ) -> Result:
        """Search metric names."""
        by_selector = "{" in match and "=" in match
        answer = await self._names("label/__name__/values", window, match if by_selector else "")
        names = answer.data if by_selector else [name for name in answer.data if _matches(str(name), match)]
        return _listing(names, limit, answer, window, f"metrics{_matching(match)}")

    async def prom_labels(self, window: Window, match: Selector = "", limit: Limit | None = None) -> Result:
        """Label names."""
        answer = await self._names("labels", window, match)
        return _listing(answer.data, limit, answer, window)

    async def prom_label_values(
        self, window: Window, label: str, match: Selector = "", limit: Limit | None = None
    ) -> Result:
        """The values of one label."""
        answer = await self._names(f"label/{_path_name(label)}/values", window, match)
        (values,) = redacted({label: answer.data}).values()  # under their name, which may say that they are secret
        return _listing(values, limit, answer, window, f"values of the label {label}{_matching(match)}")

    async def prom_query(self, window: Window, query: str, time: str | None = None) -> Result:
        """Evaluate PromQL at one time."""
        at = time_asked(time, window.end) if time else window.end
        answer = await self._evaluate("query", query, [("time", f"{at:.3f}")])
        instant = Window(start=at, end=at)
        if answer.data.get("resultType") == "string":
            return Result(str(answer.data["result"][1]), instant, grounded=False)
        raw_samples = answer.data.get("resultType") == "matrix"
        if raw_samples and (longest := sample_times(answer.data)) > self._settings.max_points:
            raise InputError(
                f"that gives {longest} sample times, over the limit of {self._settings.max_points}; use prom_range"
            )
        table = await asyncio.to_thread(table_of, answer.data, None if raw_samples else np.array([at]))
        return self._result(query, table, answer, instant)

    async def prom_range(
        self, window: Window, query: str, start: str | None = None, end: str | None = None, step: str | None = None
    ) -> Result:
        """Evaluate PromQL over time. Says which series changed, when and by how much, however many there are."""
        settings, asked = self._settings, window.narrowed(start, end)
        if asked.seconds > settings.max_range:
            raise InputError(
                f"a range of {span(asked.seconds)} is over the limit of {span(settings.max_range)} (max_range)"
            )
        wanted = parse_duration(step) if step else math.ceil(asked.seconds / USUAL_POINTS)
        used = round(max(wanted, settings.min_step, math.ceil(asked.seconds / (settings.max_points - 1))), 3)
        notes = (
            (f"the step was raised to {span(used)} (min_step, max_points)",) if step and used > wanted + 1e-3 else ()
        )
        # Counted back from the end, so that the newest sample is always in.
        times: Floats = (asked.end - used * np.arange(int(asked.seconds / used + 1e-6), -1, -1, dtype=float)).round(3)
        fields = [("start", f"{times[0]:.3f}"), ("end", f"{times[-1]:.3f}"), ("step", f"{used:.3f}")]
        answer = await self._evaluate("query_range", query, fields)
        return self._result(query, await asyncio.to_thread(table_of, answer.data, times), answer, asked, notes)

    async def prom_series(
        self,
        window: Window,
        match: Selector,
        start: str | None = None,
        end: str | None = None,
        limit: Limit | None = None,
    ) -> Result:
        """The label sets of matching series."""
        asked = window.narrowed(start, end)
        answer = await self._api.call("series", _lookup(asked, match), list, post=True)
        complete = f"series{_matching(match)}"
        return _listing(answer.data, min(limit or math.inf, self._settings.max_series), answer, asked, complete)

    async def prom_metadata(self, match: Annotated[str, "words, or a|b"] = "") -> Result:
        """The type and help text of metrics."""
        answer = await self._api.call("metadata", [], dict)
        found = [
            {"metric": name, "type": entry.get("type"), "help": entry.get("help")}
            for name, entries in sorted(answer.data.items())
            for entry in _objects(entries)[:1]
            if _matches(name, match)
        ]
        return _listing(found, None, answer, None)

    async def prom_rules(self, match: Annotated[str, "words in the name"] = "") -> Result:
        """Alerting and recording rules."""
        answer = await self._api.call("rules", [], dict)
        found = [
            {
                key: rule[key]
                for key in ("name", "type", "state", "query", "duration", "labels", "lastError")
                if rule.get(key)
            }
            for group in _objects(answer.data.get("groups"))
            for rule in _objects(group.get("rules"))
            if _matches(str(rule.get("name")), match)
        ]
        return _listing(sorted(found, key=lambda rule: rule.get("state") != "firing"), None, answer, None)

    async def prom_buildinfo(self) -> Result:
        """The server's version."""
        return Result((await self._api.call("status/buildinfo", [], dict)).data)

    async def _names(self, path: str, window: Window, match: str) -> Answer:
        answer = await self._api.call(path, _lookup(window, match), list)
        if answer.data:
            return answer
        # Prometheus 2 leaves samples that arrived out of order out of any look-up that names a time range.
        answer = await self._api.call(path, _lookup(None, match), list)
        note = ("these are from any time, not only from the window",) if answer.data else ()
        return replace(answer, warnings=answer.warnings + note)

    async def _evaluate(self, path: str, query: str, fields: Fields) -> Answer:
        if not query.strip():
            raise InputError("the query is empty")
        limit = ("timeout", f"{math.ceil(self._settings.timeout)}s")
        return await self._api.call(path, [("query", query), *fields, limit], dict, post=True)

    def _result(
        self, query: str, table: SeriesTable, answer: Answer, window: Window, notes: tuple[str, ...] = ()
    ) -> Result:
        most, cut = self._settings.max_series, PARTIAL if answer.partial else None
        if len(table) > most:
            cut = f"{len(table)} series matched; the {most} that changed most, then the highest, were kept (max_series)"
            table = table.take(most_notable(table, most))
        return Result(
            table,
            window,
            cut,
            answer.warnings + notes,
            self._api.link(query, window),
            echoes=tuple(promql.literals(query)),
            grounded=promql.reads_data(query),
        )


def names_digest(names: list[str]) -> str:
    """Summarise a list of names. A long one is shown as counts by prefix, to be searched rather than read."""
    if len(names) <= FEW_NAMES:
        return ", ".join(str(name)[:120] for name in names)
    families = Counter(re.split(r"[_:.-]", str(name))[0][:40] for name in names)
    groups = listed([f"{family}* ({count})" for family, count in families.most_common()], 30)
    examples = ", ".join(str(name)[:120] for name in names[:: len(names) // 15][:15])
    return f"{len(names)} names; narrow them with match. By prefix: {groups}. For example: {examples}"


def _matching(match: str) -> str:
    return f" that match {match}" if match else ""


def _listing(
    items: list[Any], limit: float | None, answer: Answer, window: Window | None, complete: str | None = None
) -> Result:
    if limit and len(items) > limit:
        return Result(items[: int(limit)], window, f"the first {limit} of {len(items)}", answer.warnings, echoes=())
    return Result(items, window, PARTIAL if answer.partial else None, answer.warnings, echoes=(), complete=complete)


def _lookup(window: Window | None, match: str) -> Fields:
    times = [("start", f"{window.start:.3f}"), ("end", f"{window.end:.3f}")] if window else []
    return times + ([("match[]", match)] if match else [])


def _matches(name: str, pattern: str) -> bool:
    """Match a name. Only `|`, `.*`, `*`, `^` and `$` are special, so that no pattern can be slow."""
    name = f"^{name.lower()}$"
    options = re.sub(r"[()\\]", "", pattern.lower()).split("|")
    return any(all(part in name for part in re.split(r"\.[*+]|[*\s]", option)) for option in options)


def _path_name(label: str) -> str:
    """Return a label's name as one path segment, in Prometheus's own escaping if it needs any."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", label):
        return label
    if not re.fullmatch(r"\w[\w./-]*", label) or ".." in label:
        raise InputError(f"{label[:60]!r} is not a label name")
    return "U__" + re.sub(r"[^A-Za-z0-9]", lambda odd: "__" if odd[0] == "_" else f"_{ord(odd[0]):x}_", label)


def _objects(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
