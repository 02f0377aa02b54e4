"""Lists, finds and reads Notion's pages. Requests go one at a time, since it allows about three a second."""

import hashlib
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self
from uuid import UUID

from pydantic import model_validator

from rootcall.plugin import BackendError, Library, Page
from rootcall.sdk.errors import shaped
from rootcall.sdk.http import Connection, HttpClient, StatusError
from rootcall.sdk.times import MINUTE, parse_time

VERSION = "2026-03-11"  # the first that serves a page as Markdown
PAGE_SIZE = 100
MOST_REQUESTS = 200  # for one listing
MOST_PIECES = 20  # further requests for a page that is too long for one
SEARCHED_WORDS, FOUND = 3, 2
MAX_WAIT = 30.0  # seconds of rate limiting to sit through
UNSETTLED = 2 * MINUTE  # edit times are rounded to the minute, so a fresh one may hide a later edit

_ADDRESS = re.compile(r"https://(?:[\w-]+\.)?notion\.(?:so|site|com)/([^#]*)(?:#.*)?", re.IGNORECASE)
_ID = re.compile(r"([0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12})(?=[/?&]|$)", re.IGNORECASE)
_CODE = re.compile(r"(```.*?```|`[^`\n]*`)", re.DOTALL)
_TAGS = (
    "callout|details|summary|columns?|table|table_of_contents|tr|col|colgroup|span|page|database|empty-block|unknown"
)
_DECORATION = (
    (re.compile(r"!\[[^\[\]\n]*\]\([^()\n]*\)"), ""),  # an image's address is signed, and soon expires
    (re.compile(r' ?\{(?:color|toggle)="[^"\n]*"[^}\n]{0,40}\}'), ""),
    (re.compile(r"</td>\s*<td[^<>]*>"), " | "),
    (re.compile(rf"(?<!\\)</?(?:{_TAGS}|td|synced_block\w*|mention-\w+|file|pdf|video|audio)(?: [^<>]*)?/?>"), ""),
    (re.compile(r"<br>"), " "),
    (re.compile(r"\\([\\*~`$\[\]<>{}|^])"), r"\1"),
    (re.compile(r"\n(?:[ \t]*\n){2,}"), "\n\n"),
)


class Settings(Connection):
    credentials_cure: ClassVar[str] = "check 'token', and that its integration may read content"
    path_cure: ClassVar[str] = "leave 'url' out, unless a proxy stands for api.notion.com"

    url: str = "https://api.notion.com"
    """The address of Notion's API. Change it only to go through a proxy."""

    @model_validator(mode="after")
    def _signed_in(self) -> Self:
        if not (self.token or self.token_file or self.auth_header):
            raise ValueError("give 'token', the secret of an integration that the runbooks are shared with")
        return self


class Notion(Library):
    name = "Notion"

    def __init__(self, settings: Settings) -> None:
        self._base, self._client = settings.address, HttpClient(self.name, settings, max_wait=MAX_WAIT)
        # The token decides which pages there are.
        who = repr((settings.token, settings.token_file, settings.auth_header)).encode(errors="replace")
        self.address = f"{self._base} {hashlib.sha256(who).hexdigest()[:16]}"

    async def close(self) -> None:
        await self._client.close()

    async def probe(self) -> str:
        if not (found := (await self._search({"page_size": 1}))[0]):
            raise BackendError("Notion shows no page; share the runbooks with the integration")
        return f"{self._base}, with pages such as {found[0].title!r}"

    async def pages(self) -> Sequence[Page]:
        # With the oldest first, a page that is edited during the listing is met twice and not missed.
        asked = {"page_size": PAGE_SIZE, "sort": {"timestamp": "last_edited_time", "direction": "ascending"}}
        pages: list[Page] = []
        for _ in range(MOST_REQUESTS):
            found, cursor = await self._search(asked)
            pages += found
            if not cursor:
                return pages
            if cursor == asked.get("start_cursor"):
                break
            asked["start_cursor"] = cursor
        raise BackendError("Notion's list of pages does not end; share fewer with the integration")

    async def read(self, page: Page) -> str | None:
        if (whole := await self._get(page.key, "/markdown")) is None:
            return None
        rest = whole.get("unknown_block_ids") or () if whole.get("truncated") else ()
        pieces = [whole, *[await self._get(block, "/markdown") for block in rest[:MOST_PIECES]]]
        return _plain("\n".join(str(piece.get("markdown") or "") for piece in pieces if piece))

    async def search(self, words: Sequence[str]) -> Sequence[Page]:
        """Search for each word separately, since Notion matches only titles, and only the whole query."""
        found = [await self._search({"query": word, "page_size": FOUND}) for word in words[:SEARCHED_WORDS]]
        return list({page.key: page for pages, _ in found for page in pages}.values())

    async def locate(self, url: str) -> Page | None:
        address = _ADDRESS.fullmatch(url)
        # A page that is open over its database is named by `p`.
        named = address and _ID.search(re.split(r"[?&]p=", address[1])[-1])
        found = named and await self._get(named[1], "")
        return self._page(found) if found else None

    async def _search(self, asked: Mapping[str, Any]) -> tuple[list[Page], str | None]:
        body = await self._call("POST", "/v1/search", {"filter": {"property": "object", "value": "page"}, **asked})
        with shaped(self.name, Settings.path_cure):
            pages = list(filter(None, map(self._page, body["results"][:])))
        return pages, body.get("next_cursor") if body.get("has_more") else None

    async def _get(self, key: Any, part: str) -> dict[str, Any] | None:
        """Read a page. Return None if it is gone or not shared, or if the id is not a page's."""
        with shaped(self.name, Settings.path_cure):
            path = f"/v1/pages/{UUID(str(key))}{part}"
        try:
            return await self._call("GET", path)
        except StatusError as error:
            if error.status == 404 or (error.status == 400 and not part):
                return None
            raise

    async def _call(self, method: str, path: str, body: Any = None) -> dict[str, Any]:
        reply = await self._client.call(method, path, body=body, headers={"Notion-Version": VERSION})
        with shaped(self.name, Settings.path_cure):
            return {**reply.body}

    def _page(self, found: Any) -> Page | None:
        with shaped(self.name, Settings.path_cure):
            if found.get("in_trash") or found.get("archived"):
                return None
            edited, properties = found["last_edited_time"], found["properties"].values()
            choices = (tag for field in properties for tag in field.get("multi_select") or [field.get("select")])
            return Page(
                key=str(UUID(found["id"])),
                version=edited if time.time() - parse_time(edited) > UNSETTLED else None,
                title="".join(text["plain_text"] for field in properties for text in field.get("title", ())),
                url=str(found["url"]),
                tags=tuple(str(tag["name"]) for tag in choices if tag),
            )


def _plain(enhanced: str) -> str:
    """Remove Notion's tags and colours from its Markdown. Code is left as it is."""
    pieces = _CODE.split(enhanced)
    for pattern, replacement in _DECORATION:
        pieces[::2] = (pattern.sub(replacement, piece) for piece in pieces[::2])
    return "".join(pieces).strip()
