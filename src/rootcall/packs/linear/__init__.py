"""Linear, through its GraphQL API. What we create has an id made from its mark, so it cannot be made twice."""

import hashlib
import re
import time
import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

from rootcall.plugin import BackendError, InputError, Pack, Webhook
from rootcall.sdk.http import StatusError
from rootcall.sdk.outline import Outline, as_markdown
from rootcall.sdk.settings import validated
from rootcall.sdk.text import parsed_json, whole_words
from rootcall.sdk.tickets import MOST_PAGES, Happening, Notice, Ticket, Tracker, TrackerSettings, pack_of, path_at
from rootcall.sdk.times import MINUTE, span
from rootcall.sdk.webhooks import signed_with

LONGEST_BODY = 50_000  # characters; Linear states no limit
STALE = 5 * MINUTE
ENDED = ("completed", "canceled", "duplicate")

_KEY = r"[A-Z][A-Z0-9]{0,20}-\d{1,9}"
_ISSUE = "id identifier url title description createdAt labels { nodes { name } } assignee { name displayName }"
_FILTERS: dict[str, Callable[[str], Any]] = {
    "team": lambda value: {"team": {"key": {"eqIgnoreCase": value}}},
    "label": lambda value: {"labels": {"some": {"name": {"eqIgnoreCase": value}}}},
    "state": lambda value: {"state": {"name": {"eqIgnoreCase": value}}},
    "assignee": lambda value: {"assignee": {"displayName": {"eqIgnoreCase": value}}},
    "": lambda value: {"or": [{field: {"containsIgnoreCase": value}} for field in ("title", "description")]},
}


class Settings(TrackerSettings):
    url: str = "https://api.linear.app"
    """The address of Linear's API."""
    team: str | None = None
    """The key of the team in which issues are opened, such as `ENG`. Without it, none can be opened."""


def load(settings: Mapping[str, Any]) -> Pack:
    given = validated(Settings, settings, "packs.linear")
    if given.token and given.token.strip().startswith("lin_api_"):  # unlike an OAuth token, it goes with no scheme
        given = given.model_copy(update={"auth_header": given.token})
    return pack_of(Linear(given))


class Linear(Tracker[Settings]):
    name, brand, opens_in = "linear", "Linear", "team"

    def key_of(self, text: str) -> str | None:
        if (path := path_at("linear.app", text)) is None:
            return text if re.fullmatch(_KEY, text, re.ASCII) else None
        match = re.fullmatch(rf"/[^/]+/issue/({_KEY})(?:[/?].*)?", path, re.ASCII | re.IGNORECASE)
        return match[1].upper() if match else None

    async def whoami(self) -> str:
        return str((await self._ask("query Viewer { viewer { name } }"))["name"])

    async def fetch(self, key: str) -> Ticket:
        return _ticket(await self._ask(f"query Issue($id: String!) {{ issue(id: $id) {{ {_ISSUE} }} }}", id=key))

    def search(self, query: str) -> AsyncIterator[Ticket]:
        return self._issues(_filter(query))

    async def has_comment(self, key: str, mark: str) -> bool:
        query = "query Comment($id: ID!) { comments(filter: { id: { eq: $id } }) { nodes { id } } }"
        return bool((await self._ask(query, id=_id(mark, key)))["nodes"])

    async def comment(self, key: str, outline: Outline, mark: str) -> None:
        await self._create("comment", id=_id(mark, key), issueId=key, body=_body(outline))

    async def find(self, mark: str, since: float) -> Ticket | None:
        found = [ticket async for ticket in self._issues({"id": {"eq": _id(mark)}}, archived=True)]
        return found[0] if found else None

    async def create(self, title: str, outline: Outline, mark: str) -> Ticket:
        query = "query Team($key: String!) { teams(filter: { key: { eqIgnoreCase: $key } }) { nodes { id } } }"
        if not (teams := (await self._ask(query, key=self.settings.team))["nodes"]):
            raise InputError(f"Linear has no team with the key {self.settings.team!r}; check packs.linear.team")
        issue = {"id": _id(mark), "teamId": teams[0]["id"], "title": title, "description": _body(outline)}
        return _ticket((await self._create("issue", f"issue {{ {_ISSUE} }}", **issue))["issue"])

    async def link(self, origin: str, opened: Ticket) -> None:
        query = "query Related($id: String!) { issue(id: $id) { relations { nodes { relatedIssue { identifier } } } } }"
        relations = (await self._ask(query, id=opened.id))["relations"]["nodes"]
        if all(relation["relatedIssue"]["identifier"] != origin for relation in relations):
            await self._create("issueRelation", issueId=opened.id, relatedIssueId=origin, type="related")

    def is_signed(self, webhook: Webhook, secret: str) -> bool:
        if not signed_with(secret, webhook.body, [webhook.headers.get("linear-signature", "")]):
            return False
        sent = re.search(rb'"webhookTimestamp"\s*:\s*(\d{1,15})', webhook.body)
        return bool(sent and abs(time.time() - int(sent[1]) / 1000) <= STALE)

    async def notice(self, webhook: Webhook, payload: Mapping[str, Any]) -> Notice | None:
        kind, action, data = payload.get("type"), payload.get("action"), payload.get("data")
        if kind == "Comment" and action == "create" and data and data.get("issue"):
            return Notice(Happening.COMMENTED, data["issue"]["identifier"], None, data["body"], data["id"])
        if kind != "Issue" or not data:
            return None
        key, before = data["identifier"], payload.get("updatedFrom") or {}
        if action == "remove" or data["state"]["type"] in ENDED:
            return Notice(Happening.CLOSED, key)
        if action == "create" or before.get("completedAt") or before.get("canceledAt"):
            return Notice(Happening.OPENED if action == "create" else Happening.REOPENED, key, _ticket(data))
        return Notice(Happening.LABELLED, key, _ticket(data)) if "labelIds" in before else None

    async def _issues(self, wanted: Mapping[str, Any], *, archived: bool = False) -> AsyncIterator[Ticket]:
        query = (
            "query Issues($filter: IssueFilter, $after: String, $archived: Boolean) {"
            " issues(filter: $filter, after: $after, first: 50, includeArchived: $archived)"
            f" {{ nodes {{ {_ISSUE} }} pageInfo {{ hasNextPage endCursor }} }} }}"
        )
        after = None
        for _ in range(MOST_PAGES):
            page = await self._ask(query, filter=wanted, after=after, archived=archived)
            for issue in page["nodes"]:
                yield _ticket(issue)
            if not page["pageInfo"]["hasNextPage"]:
                return
            after = page["pageInfo"]["endCursor"]

    async def _create(self, kind: str, selection: str = "", /, **values: str) -> Any:
        typed = f"{kind[0].upper()}{kind[1:]}CreateInput!"
        query = f"mutation Create($input: {typed}) {{ {kind}Create(input: $input) {{ success {selection} }} }}"
        if not (made := await self._ask(query, input=values))["success"]:
            raise BackendError(f"Linear did not create the {kind}, and gave no reason")
        return made

    async def _ask(self, query: str, /, **variables: Any) -> Any:
        """Run a query and return its one field. A failure can come with any status, and a rate limit comes as 400."""
        reply = await self.client.json("POST", "/graphql", body={"query": query, "variables": variables})
        if not (errors := reply.body.get("errors")):
            (value,) = reply.body["data"].values()
            return value
        details = errors[0].get("extensions") or {}
        if details.get("code") == "RATELIMITED":
            reset = reply.headers.get("x-ratelimit-requests-reset", "")
            spent = reply.headers.get("x-ratelimit-requests-remaining") == "0" and reset.isdecimal()
            wait = max(int(reset) / 1000 - time.time(), 0) if spent else MINUTE
            raise StatusError(429, f"Linear is limiting requests, for the next {span(wait)}", wait)
        why = whole_words(str(details.get("userPresentableMessage") or errors[0]["message"]), 300)
        raise StatusError(max(reply.status, 400), f"Linear refused the request: {why}")


def _filter(query: str) -> Any:
    """Build a filter from JSON, or from words like `team:OPS label:"on call"`. Linear has no query language."""
    if query.startswith("{"):
        return parsed_json(query, "the query")
    terms = re.findall(r'(?:(\w+):)?(?:"([^"]*)"|(\S+))', query)
    if unknown := [name for name, _, _ in terms if name.lower() not in _FILTERS]:
        raise InputError(f"a Linear query has no '{unknown[0]}:'; use team:, label:, state:, assignee: or words")
    filters: list[Any] = [_FILTERS[name.lower()](quoted or bare) for name, quoted, bare in terms]
    if all(name.lower() != "state" for name, _, _ in terms):
        filters.append({"state": {"type": {"nin": ENDED}}})
    return {"and": filters}


def _id(*identity: str) -> str:
    return str(uuid.UUID(bytes=hashlib.sha256(repr(identity).encode()).digest()[:16], version=4))


def _body(outline: Outline) -> str:
    return outline.fitted(as_markdown, lambda text: len(text) <= LONGEST_BODY)


def _ticket(issue: Mapping[str, Any]) -> Ticket:
    labels, assignee = issue.get("labels") or [], issue.get("assignee") or {}
    return Ticket(
        key=issue["identifier"],
        id=issue["id"],
        url=issue["url"],
        title=issue["title"],
        text=issue.get("description") or "",
        created=issue["createdAt"],
        labels=tuple(label["name"] for label in (labels["nodes"] if isinstance(labels, dict) else labels)),
        assignees=tuple(filter(None, (assignee.get(name) for name in ("name", "displayName")))),
    )
