"""Every read is one CQL search, which both editions serve alike, and which cannot leave the configured spaces."""

import asyncio
import base64
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self
from urllib.parse import parse_qsl, unquote_plus, urlsplit

from pydantic import model_validator

from rootcall.packs.confluence.storage import markdown_of
from rootcall.plugin import BackendError, InputError, Library, Page
from rootcall.sdk.errors import shaped
from rootcall.sdk.http import Connection, HttpClient, SiteUrl
from rootcall.sdk.settings import Names

PAGE_SIZE = 100
MOST_REQUESTS = 500  # for one listing
FOUND = 5
LONGEST_STORAGE = 4 * 2**20  # characters
MAX_WAIT = 30.0  # seconds of rate limiting to sit through
_ABOUT = "version,metadata.labels"


class Settings(Connection):
    credentials_cure: ClassVar[str] = (
        "on Cloud, give 'username' (an email address) and 'token'; on Data Center, 'token'"
    )
    path_cure: ClassVar[str] = "check 'url', which ends in /wiki on Cloud and in any context path on Data Center"

    spaces: Names = ()
    """The keys of the spaces whose pages are runbooks. Give this, `labels` or both."""
    labels: Names = ()
    """The labels that mark a page as a runbook. With `spaces`, a page must match both."""
    ui_url: SiteUrl | None = None
    """The site that people use, if `url` is Atlassian's gateway, as it must be for a scoped token."""

    @model_validator(mode="before")
    @classmethod
    def _as_cloud_wants(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        given = dict(given)
        if given.get("username") and given.get("token"):
            given["password"] = given.pop("token")
        for key in ("url", "ui_url"):
            if site := re.fullmatch(r"\s*(?:https://)?([\w-]+\.atlassian\.net)(/.*)?\s*", str(given.get(key))):
                given[key] = f"https://{site[1]}/wiki"
        return given

    @model_validator(mode="after")
    def _chosen(self) -> Self:
        if not (self.spaces or self.labels):
            raise ValueError("give 'spaces' or 'labels', to say which pages are runbooks")
        return self


class Confluence(Library):
    name = "Confluence"

    def __init__(self, settings: Settings) -> None:
        self._base, self._client = settings.address, HttpClient(self.name, settings, max_wait=MAX_WAIT)
        chosen = (("space", settings.spaces), ("label", settings.labels))
        clauses = (f"{field} in ({', '.join(map(_quoted, sorted(names)))})" for field, names in chosen if names)
        self._scope = " and ".join(["type = page", *clauses])
        self._site = settings.ui_url or self._base
        self.address = f"{self._site} {self._scope}"

    async def close(self) -> None:
        await self._client.close()

    async def probe(self) -> str:
        if not (found := await self._first("", 1)):
            raise self._empty()
        return f"{self._base}, with pages such as {found[0].title!r}"

    async def pages(self) -> Sequence[Page]:
        # In order of creation, an edit during the listing cannot move a page past it.
        fields = {"cql": f"{self._scope} order by created", "expand": _ABOUT, "limit": str(PAGE_SIZE)}
        pages: list[Page] = []
        for _ in range(MOST_REQUESTS):
            results, following = await self._results(fields)
            pages += map(self._page, results)
            # Only the position is taken from the server's link, so that credentials go nowhere else.
            position = {
                name: value for name, value in parse_qsl(urlsplit(following).query) if name in ("cursor", "start")
            }
            if not (position or pages):
                raise self._empty()
            if not position:
                return pages
            if position.items() <= fields.items():
                break
            fields |= position
        raise BackendError("Confluence's list of pages does not end; choose fewer with 'spaces' or 'labels'")

    async def read(self, page: Page) -> str | None:
        results, _ = await self._results({"cql": f"{self._scope} and id = {int(page.key)}", "expand": "body.storage"})
        with shaped(self.name, Settings.path_cure):
            storage = str(results[0]["body"]["storage"]["value"]) if results else None
        if len(storage or "") > LONGEST_STORAGE:
            raise InputError(f"it is longer than the limit of {LONGEST_STORAGE:,} characters with its markup")
        return storage and await asyncio.to_thread(markdown_of, storage)

    async def search(self, words: Sequence[str]) -> Sequence[Page]:
        plain = (" ".join(re.findall(r"\w+", word)) for word in words)  # punctuation is syntax to its search
        return await self._first(f" and ({' or '.join(f'text ~ {_quoted(word.lower())}' for word in plain)})", FOUND)

    async def locate(self, url: str) -> Page | None:
        base = self._site.partition("://")[2]
        rest = re.fullmatch(rf"https?://{re.escape(base)}(/[^#]*)(#.*)?", url, re.IGNORECASE)
        condition = _condition(rest[1]) if rest else None
        return next(iter(await self._first(f" and {condition}", 1)), None) if condition else None

    async def _first(self, condition: str, limit: int) -> list[Page]:
        results, _ = await self._results({"cql": self._scope + condition, "expand": _ABOUT, "limit": str(limit)})
        return list(map(self._page, results[:limit]))

    async def _results(self, fields: Mapping[str, str]) -> tuple[list[Any], str]:
        body = (await self._client.call("GET", "/rest/api/content/search", fields)).body
        with shaped(self.name, Settings.path_cure):
            return list(body["results"]), str(body.get("_links", {}).get("next") or "")

    def _page(self, content: Any) -> Page:
        with shaped(self.name, Settings.path_cure):
            labels = content.get("metadata", {}).get("labels", {}).get("results", ())
            tags = tuple(sorted(str(label["name"]) for label in labels))
            return Page(
                key=str(int(content["id"])),
                version=f"{content['version']['number']} {','.join(tags)}",  # a new label makes no new version
                title=str(content["title"]),
                url=f"{self._site}/{content['_links']['webui'].lstrip('/')}",
                tags=tags,
            )

    def _empty(self) -> BackendError:
        """Return the error for an empty wiki. Bad credentials can look like one, and must not empty the index."""
        return BackendError(f"Confluence at {self._base} shows no page for {self._scope}; check the credentials too")


def _condition(path: str) -> str | None:
    """Return the CQL for the page at a path, in any of the forms that Confluence gives out."""
    if numbered := re.search(r"(?:/pages/(?:edit-v2/)?|[?&]pageId=)([0-9]{1,19})\b", path):
        return f"id = {numbered[1]}"
    if titled := re.match(r"/display/([^/?]+)/([^?]+)", path):
        return f"space = {_quoted(unquote_plus(titled[1]))} and title = {_quoted(unquote_plus(titled[2].rstrip('/')))}"
    if tiny := re.fullmatch(r"/x/([A-Za-z0-9_-]{1,11})/?", path):  # the id's bytes, lowest first
        return f"id = {int.from_bytes(base64.b64decode(tiny[1].ljust(12, 'A'), b'_-'), 'little')}"
    return None


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
