"""GitHub Issues, on github.com or an Enterprise Server."""

import re
from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import field_validator

from rootcall.plugin import InputError, Pack, Webhook
from rootcall.sdk.http import Reply, StatusError, segment
from rootcall.sdk.outline import Outline, as_markdown
from rootcall.sdk.settings import Names, validated
from rootcall.sdk.tickets import MOST_PAGES, Happening, Notice, Ticket, Tracker, TrackerSettings, pack_of, path_at
from rootcall.sdk.times import MINUTE, iso
from rootcall.sdk.webhooks import signed_with

LONGEST_BODY = 65_536  # characters
PAGE = 100
INSIDERS = ("OWNER", "MEMBER", "COLLABORATOR")

_REPOSITORY = r"[A-Za-z0-9][\w-]*/(?!\.{1,2}(?![\w.-]))[\w.-]+"
_KEY = re.compile(rf"({_REPOSITORY})?#(\d{{1,9}})", re.ASCII)
_PATH = re.compile(rf"/({_REPOSITORY})/issues/(\d{{1,9}})/?(?:\?.*)?", re.ASCII)


class Settings(TrackerSettings):
    url: str = "https://api.github.com"
    """The address of GitHub's API. For Enterprise Server it is `https://HOST/api/v3`."""
    repository: str | None = None
    """The repository, as `owner/name`, in which issues are opened, and to which searches and keys like `#7` refer."""
    labels: Names = ()
    """Labels to put on the issues that rootcall opens."""

    @field_validator("repository")
    @classmethod
    def _whole(cls, repository: str | None) -> str | None:
        if repository is not None and not re.fullmatch(_REPOSITORY, repository, re.ASCII):
            raise ValueError("must be written as owner/name")
        return repository


def load(settings: Mapping[str, Any]) -> Pack:
    headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
    return pack_of(GitHub(validated(Settings, settings, "packs.github"), headers))


class GitHub(Tracker[Settings]):
    name, brand, opens_in = "github", "GitHub", "repository"

    def key_of(self, text: str) -> str | None:
        site = urlsplit(self.settings.address).netloc.removeprefix("api.")
        path = path_at(site, text)
        match = _KEY.fullmatch(text) if path is None else _PATH.fullmatch(path)
        repository = match and (match[1] or self.settings.repository)
        return f"{repository.lower()}#{match[2]}" if match and repository else None

    async def whoami(self) -> str:
        return str((await self._call("GET", "/user")).body["login"])

    async def fetch(self, key: str) -> Ticket:
        return _ticket((await self._call("GET", _path(key))).body)

    async def search(self, query: str) -> AsyncIterator[Ticket]:
        # With no scope, the search would be of all of GitHub.
        scoped = re.search(r"(?<!\S)(?:repo|org|user):", query)
        if not (scoped or self.settings.repository):
            raise InputError("the query needs repo:, org: or user:, since packs.github.repository is not set")
        words = [query, "is:issue", *([] if scoped else [f"repo:{self.settings.repository}"])]
        async for issue in self._pages("/search/issues", {"q": " ".join(words), "sort": "created"}):
            if "pull_request" not in issue:
                yield _ticket(issue)

    async def has_comment(self, key: str, mark: str) -> bool:
        return any([mark in (comment["body"] or "") async for comment in self._pages(f"{_path(key)}/comments", {})])

    async def comment(self, key: str, outline: Outline, mark: str) -> None:
        await self._call("POST", f"{_path(key)}/comments", body={"body": _body(outline)})

    async def find(self, mark: str, since: float) -> Ticket | None:
        """Find the issue with a mark in the repository's own list, which does not lag as its search does."""
        async for issue in self._pages(
            f"/repos/{self.settings.repository}/issues", {"state": "all", "since": iso(since)}
        ):
            if mark in (issue["body"] or "") and "pull_request" not in issue:
                return _ticket(issue)
        return None

    async def create(self, title: str, outline: Outline, mark: str) -> Ticket:
        issue = {"title": title, "body": _body(outline), "labels": self.settings.labels}
        return _ticket((await self._call("POST", f"/repos/{self.settings.repository}/issues", body=issue)).body)

    def is_signed(self, webhook: Webhook, secret: str) -> bool:
        return signed_with(secret, webhook.body, [webhook.headers.get("x-hub-signature-256", "")], "sha256=")

    async def notice(self, webhook: Webhook, payload: Mapping[str, Any]) -> Notice | None:
        """Interpret a webhook. What an outsider opens, labels through a template or asks for is ignored."""
        event, action = webhook.headers.get("x-github-event"), payload.get("action")
        if event not in ("issues", "issue_comment") or "pull_request" in payload["issue"]:
            return None
        issue, ticket = payload["issue"], _ticket(payload["issue"])
        if event == "issue_comment":
            comment = payload["comment"]
            if action != "created" or "/rootcall" not in comment["body"].lower():
                return None
            commented = Notice(Happening.COMMENTED, ticket.key, ticket, comment["body"], str(comment["id"]))
            return await self._if_from_staff(commented, comment, payload)
        if action in ("closed", "deleted"):
            return Notice(Happening.CLOSED, ticket.key)
        by_author = payload["sender"]["id"] == (issue["user"] or {}).get("id")
        what = {"opened": Happening.OPENED, "reopened": Happening.REOPENED, "labeled": Happening.LABELLED}.get(
            str(action)
        )
        if what is None or issue["state"] != "open":
            return None
        notice = Notice(what, ticket.key, ticket)
        return await self._if_from_staff(notice, issue, payload) if by_author else notice

    async def _if_from_staff(self, notice: Notice, written: Mapping[str, Any], payload: Mapping[str, Any]) -> Notice:
        """Ignore a notice from an outsider. A webhook shows private members as outsiders, so GitHub is asked."""
        if written["author_association"] in INSIDERS:
            return notice
        login, repository = written["user"]["login"], notice.key.partition("#")[0]
        try:
            granted = (await self._call("GET", f"/repos/{repository}/collaborators/{segment(login)}/permission")).body
        except StatusError as error:
            if error.status not in (403, 404) or error.wait is not None:
                raise
            reason = f"the token cannot read {login}'s role in {repository}: GitHub answered {error.status}"
            return Notice(Happening.IGNORED, notice.key, reason=reason)
        # Everyone may read a public repository. The role `triage` has the permission `read` too.
        public = not payload["repository"]["private"]
        as_anyone = public and (granted.get("role_name") or granted["permission"]) == "read"
        if granted["permission"] == "none" or as_anyone:
            return Notice(Happening.IGNORED, notice.key, reason=f"{login} has no role in {repository}")
        return notice

    async def _pages(self, path: str, fields: Mapping[str, str]) -> AsyncIterator[Any]:
        """Yield every page's items.

        Only the query of a `next` link is used, so that the token goes to no other host.
        """
        query = {**fields, "per_page": str(PAGE)}
        for _ in range(MOST_PAGES):
            reply = await self._call("GET", path, query)
            for item in reply.body["items"] if isinstance(reply.body, dict) else reply.body:
                yield item
            if not (following := re.search(r'<([^>]*)>; *rel="next"', reply.headers.get("link", ""))):
                return
            query = dict(parse_qsl(urlsplit(following[1]).query))

    async def _call(self, method: str, path: str, fields: Mapping[str, str] | None = None, body: Any = None) -> Reply:
        try:
            return await self.client.call(method, path, fields or {}, body=body)
        except StatusError as error:
            if error.status in (403, 429) and error.wait is None and "rate limit" in str(error):
                raise StatusError(429, "GitHub is limiting requests, for a minute or more", MINUTE) from None
            raise


def _path(key: str) -> str:
    return "/repos/" + key.replace("#", "/issues/")


def _body(outline: Outline) -> str:
    return outline.fitted(as_markdown, lambda text: len(text) <= LONGEST_BODY)


def _ticket(issue: Mapping[str, Any]) -> Ticket:
    repository = "/".join(issue["repository_url"].split("/")[-2:])
    return Ticket(
        key=f"{repository.lower()}#{issue['number']}",
        url=issue["html_url"],
        title=issue["title"],
        text=re.sub(r"<!--.{0,2000}?-->", "", issue.get("body") or "", flags=re.DOTALL),  # a template's own advice
        created=issue["created_at"],
        labels=tuple(label if isinstance(label, str) else label["name"] for label in issue["labels"]),
        assignees=tuple(user["login"] for user in issue.get("assignees") or ()),
    )
