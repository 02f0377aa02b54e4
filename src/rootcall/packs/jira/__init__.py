"""Jira, both Cloud and Data Center. They differ in their search, their paging and their rich text."""

import json
import re
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field

from rootcall.packs.jira import markup
from rootcall.plugin import Pack, Webhook
from rootcall.sdk.http import Reply, SiteUrl, StatusError
from rootcall.sdk.outline import Outline
from rootcall.sdk.settings import Names, validated
from rootcall.sdk.tickets import MOST_PAGES, Happening, Notice, Ticket, Tracker, TrackerSettings, pack_of, path_at
from rootcall.sdk.webhooks import signed_with

LONGEST_BODY = 32_767  # characters, of the JSON in the Cloud
PAGE = 100
FIELDS = ("summary", "description", "environment", "created", "labels", "components", "assignee")
# Keeps a comment from the customers of a service desk, and means nothing in other projects.
INTERNAL = {"key": "sd.public.comment", "value": {"internal": True}}

_REJECTED = "the token may have expired, or be a scoped one, whose 'url' is https://api.atlassian.com/ex/jira/CLOUD_ID"
_KEY = r"[A-Z][A-Z0-9_]{0,50}-\d{1,9}"
_IN_PATH = re.compile(rf"(?:/browse/|/issues/|[?&]selectedIssue=)({_KEY})(?![\w-])", re.ASCII | re.IGNORECASE)


class Settings(TrackerSettings):
    credentials_cure: ClassVar[str] = (
        "Jira Cloud takes 'username' (an email address) and 'token', and Data Center 'token' alone"
    )

    edition: Literal["cloud", "datacenter"] | None = None
    """Whether this is Jira Cloud or Data Center. By default it follows from `url`."""
    project: str | None = None
    """The key of the project in which tickets are opened, such as `OPS`. Without it, none can be opened."""
    issue_type: str = "Task"
    """The issue type of the tickets that rootcall opens."""
    labels: Names = ()
    """Labels to put on the tickets that rootcall opens."""
    fields: dict[str, Any] = Field(default_factory=dict)
    """More fields to set on those tickets, as Jira's API takes them, such as any that the project requires."""
    link_type: str = "Relates"
    """The type of the link from a ticket that rootcall opens to the one that it investigated."""
    ui_url: SiteUrl | None = None
    """The site that people use, if `url` is Atlassian's gateway, as it must be for a scoped token."""

    @property
    def site(self) -> str:
        return self.ui_url or self.address


def load(settings: Mapping[str, Any]) -> Pack:
    given = validated(Settings, settings, "packs.jira")
    if given.username and given.token:  # the Cloud takes its tokens as passwords
        given = given.model_copy(update={"password": given.token.strip(), "token": None})
    return pack_of(Jira(given))


class Jira(Tracker[Settings]):
    name, brand, opens_in = "jira", "Jira", "project"

    @property
    def _cloud(self) -> bool:
        hosted = re.match(r"https://[^/]*\.(?:atlassian\.(?:net|com)|jira\.com)(?:/|$)", self.settings.address)
        return self.settings.edition == "cloud" if self.settings.edition else bool(hosted)

    def key_of(self, text: str) -> str | None:
        if (path := path_at(self.settings.site.partition("://")[2], text)) is None:
            return text if re.fullmatch(_KEY, text, re.ASCII) else None
        return match[1].upper() if (match := _IN_PATH.search(path)) else None

    async def whoami(self) -> str:
        return str((await self._call("GET", "/myself"))["displayName"])

    async def fetch(self, key: str) -> Ticket:
        return self._ticket(await self._call("GET", f"/issue/{key}", {"fields": ",".join(FIELDS)}))

    async def search(self, query: str) -> AsyncIterator[Ticket]:
        request, seen = {"jql": query, "fields": FIELDS, "maxResults": PAGE}, 0
        for _ in range(MOST_PAGES):
            page = await self._call("POST", "/search/jql" if self._cloud else "/search", body=request)
            for issue in page["issues"]:
                yield self._ticket(issue)
            seen += len(page["issues"])
            if not (page.get("nextPageToken") if self._cloud else page["issues"] and seen < page["total"]):
                return
            request |= {"nextPageToken": page["nextPageToken"]} if self._cloud else {"startAt": seen}

    async def has_comment(self, key: str, mark: str) -> bool:
        seen = 0
        for _ in range(MOST_PAGES):
            page = await self._call("GET", f"/issue/{key}/comment", {"startAt": seen, "maxResults": PAGE})
            if any(mark in markup.text_of(comment["body"]) for comment in page["comments"]):
                return True
            seen += len(page["comments"])
            if not page["comments"] or seen >= page["total"]:
                break
        return False

    async def comment(self, key: str, outline: Outline, mark: str) -> None:
        await self._call("POST", f"/issue/{key}/comment", body={"body": self._rich(outline), "properties": [INTERNAL]})

    async def find(self, mark: str, since: float) -> Ticket | None:
        found = [ticket async for ticket in self.search(f'labels = "{mark}"')]
        return found[0] if found else None

    async def create(self, title: str, outline: Outline, mark: str) -> Ticket:
        settings = self.settings
        fields = settings.fields | {
            "project": {"key": settings.project},
            "issuetype": {"name": settings.issue_type},
            "summary": title,
            "description": self._rich(outline),
            "labels": [*("-".join(label.split()) for label in settings.labels), mark],
        }
        key = (await self._call("POST", "/issue", body={"fields": fields}))["key"]
        return self._ticket({"key": key, "fields": {"summary": title, "created": time.time()}})

    async def link(self, origin: str, opened: Ticket) -> None:
        ends = {"inwardIssue": {"key": opened.key}, "outwardIssue": {"key": origin}}
        await self._call("POST", "/issueLink", body={"type": {"name": self.settings.link_type}, **ends})

    def is_signed(self, webhook: Webhook, secret: str) -> bool:
        return signed_with(secret, webhook.body, [webhook.headers.get("x-hub-signature", "")], "sha256=")

    async def notice(self, webhook: Webhook, payload: Mapping[str, Any]) -> Notice | None:
        event, issue = payload.get("webhookEvent"), payload.get("issue")
        if not issue or not (key := self.key_of(issue["key"])):
            return None
        # Data Center tells of a comment as a change to its issue.
        if event == "comment_created" or payload.get("issue_event_type_name") == "issue_commented":
            comment = payload["comment"]
            return Notice(Happening.COMMENTED, key, None, markup.text_of(comment["body"]), str(comment["id"]))
        changes = {item["field"]: item for item in (payload.get("changelog") or {}).get("items", ())}
        if event == "jira:issue_deleted" or changes.get("resolution", {}).get("to"):
            return Notice(Happening.CLOSED, key)
        if event == "jira:issue_created" or "resolution" in changes:
            return Notice(
                Happening.OPENED if event == "jira:issue_created" else Happening.REOPENED, key, self._ticket(issue)
            )
        if changes.keys() & {"labels", "Component"} and not issue["fields"].get("resolution"):
            return Notice(Happening.LABELLED, key, self._ticket(issue))
        return None

    async def _call(self, method: str, path: str, fields: Mapping[str, Any] | None = None, body: Any = None) -> Any:
        reply = await self.client.send(method, f"/rest/api/{3 if self._cloud else 2}{path}", fields or {}, body=body)
        if reply.status != 401 and self._is_rejected(reply):
            raise StatusError(401, f"Jira at {self.settings.address} rejected the credentials; {_REJECTED}")
        if not 200 <= reply.status < 300:
            raise self.client.refusal(reply)
        return self.client.parsed(reply).body

    def _is_rejected(self, reply: Reply) -> bool:
        """Whether the credentials were rejected.

        Jira then answers as if to an anonymous user, and only a header tells.
        """
        settings = self.settings
        signs_in = any((settings.token, settings.password, settings.auth_header, settings.token_file, settings.cookie))
        failed = re.search("AUTHENTICATED_FAILED|AUTHENTICATION_DENIED", reply.headers.get("x-seraph-loginreason", ""))
        return bool(failed) or (signs_in and reply.status < 300 and reply.headers.get("x-ausername") == "anonymous")

    def _rich(self, outline: Outline) -> Any:
        if self._cloud:
            return outline.fitted(markup.document, lambda document: len(json.dumps(document)) <= LONGEST_BODY)
        return outline.fitted(markup.wiki, lambda text: len(text.encode()) <= LONGEST_BODY)

    def _ticket(self, issue: Mapping[str, Any]) -> Ticket:
        fields, assignee = issue["fields"], issue["fields"].get("assignee") or {}
        return Ticket(
            key=issue["key"],
            url=f"{self.settings.site}/browse/{issue['key']}",
            title=fields["summary"],
            text="\n".join(markup.text_of(fields.get(name)) for name in ("description", "environment")).strip(),
            created=fields["created"],
            labels=(
                *(fields.get("labels") or ()),
                *(component["name"] for component in fields.get("components") or ()),
            ),
            assignees=tuple(filter(None, (assignee.get(name) for name in ("displayName", "name")))),
        )
