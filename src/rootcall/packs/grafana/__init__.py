"""Grafana: what a team's dashboards ask, what its annotations say, and the data sources behind it."""

import asyncio
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import Field, field_validator

from rootcall.packs.grafana.proxy import Proxy
from rootcall.plugin import (
    Change,
    ChangeKind,
    Citation,
    Evidence,
    Fact,
    Pack,
    Reader,
    Result,
    Scope,
    Subject,
    Telemetry,
    Window,
    tool,
)
from rootcall.sdk.errors import shaped
from rootcall.sdk.feeds.paging import Batch, paged
from rootcall.sdk.feeds.reads import blind_spots_of
from rootcall.sdk.http import Connection, HttpClient, segment
from rootcall.sdk.settings import validated
from rootcall.sdk.text import listed, shortened, single_line, without_tags
from rootcall.sdk.times import exact_iso, parse_time

PAGE_SIZE = 200
MOST_DASHBOARDS = 500
MOST_ANNOTATIONS = 500
_QUERY_KEYS = ("expr", "query", "rawSql", "target", "expression")
_CHANGE = re.compile(
    r"(?i)\b(?:deploy|releas|roll(?:ed|ing)? ?(?:out|back)|upgrad|config|flag|migrat|scal|restart|chang)\w*"
    r"(?: (?:of )?([a-z][\w-]+))?"
)
_KINDS = (
    (ChangeKind.FLAG, re.compile(r"(?i)\bflag")),
    (ChangeKind.MIGRATION, re.compile(r"(?i)\bmigrat")),
    (ChangeKind.DEPLOY, re.compile(r"(?i)\b(?:deploy(?:ed|ing|s)?\b|releas|roll(?:ed|ing)? ?(?:out|back)|upgrad)")),
    (ChangeKind.CONFIG, re.compile(r"(?i)\bconfig")),
    (ChangeKind.RESTART, re.compile(r"(?i)\brestart")),
)
_VERSION = re.compile(r"(?i)(?:\bversion[:= ] ?|\b(?=v\d+\.\d|\d+\.\d+\.\d+\b(?!\.\d))(?<!\.))(v?\d[\w.+-]*\w|\d)")
_SERVICE_TAG = re.compile(r"(?:service|app|application|component|deployment)[:=] ?(.+)")
_STAGES = ("prod", "production", "staging", "dev")


class Settings(Connection):
    credentials_cure = "check the service account's token; the Viewer role is enough"
    path_cure = "check the URL, and the uid if one was given"

    datasources: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """The Prometheus, Loki, Tempo and Jaeger data sources that triage reads through Grafana, by name or uid, each with
    that pack's settings. A plain list of names will do."""

    @field_validator("datasources", mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        given = [given] if isinstance(given, str) else given
        return {str(name): {} for name in given} if isinstance(given, list | tuple) else given


def load(raw: Mapping[str, Any]) -> Pack:
    settings = validated(Settings, raw, "packs.grafana")
    http = HttpClient("Grafana", settings)
    grafana, proxy = Grafana(settings, http), Proxy(settings, settings.datasources, http)

    async def feed(scope: Scope, read: Reader) -> Telemetry:
        notes, proxied = await asyncio.gather(read("grafana_annotations"), proxy.feed(scope, read))
        return (
            proxied
            + blind_spots_of("Grafana annotations", [notes], may_be_empty=True)
            + Telemetry(changes=_changes(notes))
        )

    async def probe() -> str:
        return f"{settings.address}, data sources: {listed(await proxy.probe()) or 'none'}"

    async def close() -> None:
        await asyncio.gather(http.close(), proxy.close())

    tools = [tool(grafana.grafana_dashboards), tool(grafana.grafana_annotations), tool(proxy.grafana_query)]
    tools.append(tool(proxy.grafana_proxy, for_model=False))
    return Pack(
        name="grafana",
        tools=tools,
        feed=feed,
        follow_up=proxy.follow_up,
        probe=probe,
        secrets=settings.secrets,
        close=close,
    )


class Grafana:
    def __init__(self, settings: Settings, http: HttpClient) -> None:
        self._address, self._http = settings.address, http

    async def grafana_dashboards(
        self, window: Window, search: str = "", uid: Annotated[str, "give one to read its queries"] = ""
    ) -> Result:
        """Search Grafana's dashboards by title."""
        if uid:
            return await self._dashboard(uid, window)

        async def step(number: int | None, _: int) -> tuple[Batch[str], int | None]:
            fields = {"type": "dash-db", "query": search, "limit": PAGE_SIZE, "page": number or 1}
            body = (await self._http.call("GET", "/api/search", fields)).body
            with shaped("Grafana"):
                found = [
                    f"{board['uid']}: {board['title']} {' '.join(board.get('tags') or ())}".strip() for board in body[:]
                ]
            return Batch(found), (number or 1) + 1 if len(found) >= PAGE_SIZE else None

        found = await paged(step, MOST_DASHBOARDS)
        cut = f"the first {MOST_DASHBOARDS}" if found.more else None
        return Result(found.items, None, cut, found.gaps, f"{self._address}/dashboards", echoes=())

    async def _dashboard(self, uid: str, window: Window) -> Result:
        body = (await self._http.call("GET", f"/api/dashboards/uid/{segment(uid)}")).body
        with shaped("Grafana"):
            board = body["dashboard"]
            variables = (board.get("templating") or {}).get("list") or ()
            lines = [
                f"${variable['name']} = {(variable.get('current') or {}).get('value', '')}" for variable in variables
            ]
            lines += _queries(board)
        link = f"{self._address}/d/{segment(uid)}?from={window.start * 1e3:.0f}&to={window.end * 1e3:.0f}"
        return Result(lines, link=link, echoes=())

    async def grafana_annotations(self, window: Window, start: str | None = None, end: str | None = None) -> Result:
        """Grafana's annotations, such as deploys."""
        asked = window.narrowed(start, end)
        times = {"from": round(asked.start * 1e3), "to": round(asked.end * 1e3)}
        fields = {**times, "type": "annotation", "limit": MOST_ANNOTATIONS + 1}
        body = (await self._http.call("GET", "/api/annotations", fields)).body
        with shaped("Grafana"):
            notes = [
                {
                    "time": exact_iso(parse_time(note["time"] / 1e3)),
                    "text": without_tags(note.get("text") or ""),
                    "tags": [str(tag) for tag in note.get("tags") or ()],
                }
                | ({"author": str(note["login"])} if note.get("login") else {})
                for note in body[: MOST_ANNOTATIONS + 1]
            ]
            board = next((note["dashboardUID"] for note in body if note.get("dashboardUID")), None)
            page = f"/d/{segment(board)}" if board else "/api/annotations"
        gaps = (f"only the newest {MOST_ANNOTATIONS} were read",) if len(notes) > MOST_ANNOTATIONS else ()
        link = f"{self._address}{page}?from={times['from']}&to={times['to']}"
        return Result(notes[:MOST_ANNOTATIONS], asked, None, gaps, link, echoes=())


def _queries(board: Mapping[str, Any]) -> Iterator[str]:
    """Yield each panel's queries, including those of panels nested in rows."""
    pending = [*(board.get("panels") or ()), *(board.get("rows") or ())][::-1]
    while pending:
        panel = pending.pop()
        pending += (panel.get("panels") or ())[::-1]
        for target in panel.get("targets") or ():
            query = next((target[key] for key in _QUERY_KEYS if isinstance(target.get(key), str) and target[key]), None)
            source = target.get("datasource") or panel.get("datasource") or "default"
            if query and not target.get("hide"):
                name = source.get("uid", "default") if isinstance(source, dict) else source
                yield f"{panel.get('title') or 'untitled'} [{name}]: {single_line(query)}"


def _changes(notes: Evidence) -> tuple[Change, ...]:
    """Return the annotations that record a change. Others, like "errors began here", only describe the trouble."""
    changes = []
    for note in notes.data or ():
        text, tags = note["text"], note["tags"]
        said = _CHANGE.search(text)
        if not (text and (said or any(map(_CHANGE.match, tags)))):
            continue
        keyed = [match[1] for tag in tags if (match := _SERVICE_TAG.fullmatch(tag))]
        bare = [tag for tag in tags if not (_CHANGE.fullmatch(tag) or tag in _STAGES or re.search("[:=]", tag))]
        citation = Citation(evidence=notes.id, quote=note["time"])
        fact = Fact(text=f"Grafana notes “{shortened(text, 200)}”.", citations=(citation,))
        words = " ".join([*tags, text])
        kind = next((kind for kind, wording in _KINDS if wording.search(words)), ChangeKind.OTHER)
        # "From 1.4.2 to 1.5.0" names the new version last.
        versions = _VERSION.findall(words) if kind is ChangeKind.DEPLOY else []
        known = {
            "kind": kind,
            "version": versions[-1] if versions else None,
            "author": note.get("author"),
            "url": notes.link,
        }
        for name in (keyed or bare or [(said and said[1]) or "grafana"])[:3]:
            changes.append(
                Change(subject=Subject(kind="Service", name=name), time=note["time"], observation=fact, **known)
            )
    return tuple(changes)
