"""Loopback stand-ins for the ticket trackers, none of which can be installed. Each keeps its vendor's own ways."""

import base64
import hmac
import json
import re
import time
from dataclasses import dataclass, field
from typing import ClassVar
from urllib.parse import parse_qs, urlencode, urlsplit

from graphql import build_schema, graphql_sync

from rootcall.core.times import DAY, iso
from rootcall.plugin import Webhook
from tests.support.bundles import START
from tests.support.http import Server
from tests.support.news import OPERATOR

TOKEN, SECRET = "lin_api_s3cr3t-t0ken", "hook-s3cr3t"
PAGE = 3  # whatever is asked for, so that every list has to be paged


@dataclass
class Issue:
    number: int
    title: str
    body: object = ""
    labels: tuple = ()
    assignee: str | None = None
    created: float = START + 300
    id: str = ""
    state: str = "started"
    comments: list = field(default_factory=list)
    links: list = field(default_factory=list)


class Fake:
    """`faults` holds what befalls the next requests, and `lose` makes the next write succeed but answer 502."""

    def __init__(self, guard=lambda answer: answer):
        self.issues, self.faults, self.lose = [], [], False
        self.server = Server(guard(self._answer))
        self.close = self.server.close

    @property
    def settings(self):
        return {"url": self.server.url, "token": TOKEN, "webhook_secret": SECRET} | self.own_settings

    def add(self, title="Checkout is slow", body="", **rest):
        self.issues.append(Issue(len(self.issues) + 1, title, body, **rest))
        return self.issues[-1]

    def _answer(self, request):
        if self.faults:
            return self.faults.pop(0)
        if request.headers.get("Authorization") != self.authorization:
            return self.reject(request)
        before = self._written
        reply = self.answer(request)
        if self.lose and self._written > before:
            self.lose = False
            return 502, b"<html>Bad gateway</html>"
        return reply

    def reject(self, request):
        return 401, {"message": "Bad credentials"}

    @property
    def _written(self):
        return sum(1 + len(issue.comments) for issue in self.issues)

    def _numbered(self, text):
        number = int(re.search(r"\d+$", text)[0])
        return self.issues[number - 1] if number <= len(self.issues) else None

    def webhook(self, event, issue, *, secret=SECRET, **details):
        """`event` is opened, reopened, labelled, commented, closed or other."""
        payload, headers = self.event(event, issue, **details)
        body = json.dumps(payload).encode()
        name, prefix = self.signature
        headers[name] = prefix + hmac.new(secret.encode(), body, "sha256").hexdigest()
        return Webhook(body=body, headers=headers, caller=OPERATOR)


class GitHub(Fake):
    name, query, longest = "github", "label:incident", 65_536
    own_settings: ClassVar = {"repository": "acme/shop"}
    authorization, signature = f"Bearer {TOKEN}", ("x-hub-signature-256", "sha256=")
    private, role = False, None
    """Whether the repository is private, and the role in it of whoever is asked about."""

    def key(self, issue):
        return f"acme/shop#{issue.number}"

    def page(self, issue):
        return f"{self.server.url}/acme/shop/issues/{issue.number}"

    def limit(self, seconds):
        headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(round(time.time() + seconds))}
        return 403, {"message": "API rate limit exceeded"}, headers

    def answer(self, request):
        route = request.route.removeprefix("/repos/acme/shop")
        if route == "/user":
            counts = dict.fromkeys(("public_repos", "public_gists", "followers", "following"), 0)
            blank = dict.fromkeys(("bio", "blog", "company", "email", "hireable", "location", "name"))
            return 200, self._user("rootcall") | counts | blank | {"created_at": iso(0), "updated_at": iso(0)}
        if asked := re.fullmatch(r"/collaborators/(.+)/permission", route):
            role = self.role or ("" if self.private else "read")
            permission = {"maintain": "write", "triage": "read", "": "none"}.get(role, role)
            return 200, {
                "permission": permission,
                "role_name": role,
                "user": self._user(asked[1]) | {"role_name": role},
            }
        if route == "/search/issues":
            assert {"is:issue", "repo:acme/shop"} <= set(request.query["q"].split())
            items, headers = self._paged(request, [self._issue(one) | {"score": 1} for one in self.issues])
            about = {"total_count": len(self.issues), "incomplete_results": False, "search_type": "lexical"}
            return 200, about | {"items": items}, headers
        if request.method == "POST" and len(request.json["body"]) > self.longest:
            return 422, {"message": "Body is too long", "documentation_url": "https://docs.github.com"}
        if route == "/issues" and request.method == "POST":
            return 201, self._issue(self.add(**request.json))
        if route == "/issues":
            return 200, *self._paged(request, [self._issue(one) for one in reversed(self.issues)])
        if not (issue := self._numbered(route.removesuffix("/comments"))):
            return 404, {"message": "Not Found"}
        if not route.endswith("/comments"):
            return 200, self._issue(issue)
        if request.method == "POST":
            issue.comments.append(request.json["body"])
            return 201, self._comment(issue.comments[-1])
        return 200, *self._paged(request, [self._comment(body) for body in issue.comments])

    def event(self, event, issue, comment="", association="MEMBER", sender="ana"):
        actions = {"labelled": "labeled", "commented": "created"}
        about = {"author_association": association}
        payload = {"action": actions.get(event, event), "issue": self._issue(issue) | about}
        payload["repository"] = {"private": self.private}
        payload |= {"sender": self._user(sender), "comment": self._comment(comment) | about}
        return payload, {"x-github-event": "issue_comment" if event == "commented" else "issues"}

    def _paged(self, request, items):
        page = int(request.query.get("page", 1))
        following = f"{self.server.url}/repositories/1/issues?{urlencode(request.query | {'page': page + 1})}"
        return items[(page - 1) * PAGE :][:PAGE], {"Link": f'<{following}>; rel="next"'} if page * PAGE < len(
            items
        ) else {}

    def _user(self, login):
        pages = "avatar events followers following gists html organizations received_events repos starred subscriptions"
        about = {"login": login, "id": sum(login.encode()), "node_id": "U", "type": "User", "site_admin": False}
        return (
            about
            | {f"{name}_url": self.server.url for name in pages.split()}
            | {"url": self.server.url, "gravatar_id": ""}
        )

    def _comment(self, body):
        urls = dict.fromkeys(("url", "html_url", "issue_url"), self.server.url)
        times = {"created_at": iso(START), "updated_at": iso(START), "author_association": "MEMBER"}
        return {"id": 77, "node_id": "C", "body": body, "user": self._user("ana")} | urls | times

    def _issue(self, issue):
        assignee = issue.assignee and self._user(issue.assignee)
        fields = self._comment(issue.body) | dict.fromkeys(
            ("comments_url", "events_url", "labels_url"), self.server.url
        )
        return fields | {
            "number": issue.number,
            "title": issue.title,
            "html_url": self.page(issue),
            "repository_url": f"{self.server.url}/repos/Acme/shop",
            "labels": [{"name": name} for name in issue.labels],
            "assignee": assignee,
            "assignees": [assignee] if assignee else [],
            "created_at": iso(issue.created),
            "state": "open",
            "locked": False,
            "comments": len(issue.comments),
            "closed_at": None,
            "milestone": None,
        }


class JiraDataCenter(Fake):
    name, query, longest, version = "jira", "project = OPS", 32_767, 2
    own_settings: ClassVar = {"project": "OPS"}
    authorization, signature = f"Bearer {TOKEN}", ("x-hub-signature", "sha256=")
    anonymous: ClassVar = {"X-AUSERNAME": "anonymous"}

    def reject(self, request):
        """Bad credentials are taken for none, and anyone may search."""
        if "/search" in request.route:
            return 200, {"issues": [], "total": 0}, self.anonymous
        return *super().reject(request), self.anonymous

    def key(self, issue):
        return f"OPS-{issue.number}"

    def page(self, issue):
        return f"{self.server.url}/browse/{self.key(issue)}"

    def limit(self, seconds):
        return 429, {"errorMessages": ["Rate limit exceeded"]}, {"Retry-After": str(seconds)}

    def answer(self, request):
        route = request.route.removeprefix(f"/rest/api/{self.version}")
        if route == "/myself":
            return 200, {"displayName": "rootcall"}
        if route.startswith("/search"):
            label = re.fullmatch(r'labels = "(.*)"', request.json["jql"])
            return self._search(
                route, request.json, [one for one in self.issues if not label or label[1] in one.labels]
            )
        if route == "/issueLink":
            opened, origin = (self._numbered(request.json[end]["key"]) for end in ("inwardIssue", "outwardIssue"))
            opened.links = list({*opened.links, origin.number})
            return 201, b""
        if route == "/issue":
            fields = request.json["fields"]
            if len(fields["summary"]) > 255 or "\n" in fields["summary"] or not self._takes(fields["description"]):
                return 400, {"errors": {"summary": "It is too long."}}
            return 201, {"key": self.key(self.add(fields["summary"], fields["description"], labels=fields["labels"]))}
        if not (issue := self._numbered(route.removesuffix("/comment"))):
            return 404, {"errorMessages": ["Issue does not exist or you do not have permission to see it."]}
        if not route.endswith("/comment"):
            return 200, self._issue(issue)
        if request.method == "GET":
            listed = [{"body": self._rich(body)} for body in issue.comments[int(request.query["startAt"]) :][:PAGE]]
            return 200, {"comments": listed, "total": len(issue.comments)}
        if not self._takes(request.json["body"]):
            return 400, {"errors": {"comment": "The entered text is too long."}}
        issue.comments.append(request.json["body"])
        return 201, {"id": "77"}

    def event(self, event, issue, comment=""):
        changed = {"labelled": {"field": "labels"}, "closed": {"field": "resolution", "to": "10000"}}
        changed["reopened"] = {"field": "resolution", "to": None}
        name = {"opened": "jira:issue_created", "commented": "comment_created"}.get(event, "jira:issue_updated")
        changes = {"changelog": {"items": [changed.get(event, {"field": "priority"})]}}
        return {
            "webhookEvent": name,
            "issue": self._issue(issue),
            "comment": {"id": "77", "body": comment},
        } | changes, {}

    def _search(self, route, asked, issues):
        if route != "/search":
            return 404, b"<html>Not found</html>"
        return 200, {
            "issues": [self._issue(one) for one in issues[asked.get("startAt", 0) :][:PAGE]],
            "total": len(issues),
        }

    def _takes(self, body):
        return isinstance(body, str) and len(body) <= self.longest

    def _rich(self, body):
        return body

    def _issue(self, issue):
        fields = {"summary": issue.title, "description": self._rich(issue.body) or None, "labels": issue.labels}
        fields |= {"created": iso(issue.created + 3600).replace("Z", ".000+0100"), "components": []}
        return {
            "key": self.key(issue),
            "fields": fields | {"assignee": issue.assignee and {"displayName": issue.assignee}},
        }


class JiraCloud(JiraDataCenter):
    version = 3
    anonymous: ClassVar = {"X-Seraph-LoginReason": "AUTHENTICATED_FAILED"}
    own_settings: ClassVar = {"project": "OPS", "edition": "cloud", "username": "bot@acme.example"}
    authorization = "Basic " + base64.b64encode(f"bot@acme.example:{TOKEN}".encode()).decode()

    def _search(self, route, asked, issues):
        if route != "/search/jql":
            return 410, {"errorMessages": ["The requested API has been removed."]}
        start = int(asked.get("nextPageToken", 0))
        listed = [self._issue(one) if "fields" in asked else {"id": "1"} for one in issues[start:][:PAGE]]
        return 200, {"issues": listed, "nextPageToken": str(start + PAGE) if start + PAGE < len(issues) else None}

    def _takes(self, body):
        return isinstance(body, dict) and len(json.dumps(body)) <= self.longest

    def _rich(self, body):
        if not isinstance(body, str):
            return body
        lines = [[{"type": "text", "text": line}] for line in body.splitlines() if line]
        return {"type": "doc", "version": 1, "content": [{"type": "paragraph", "content": line} for line in lines]}


# The part of Linear's schema that is used, so that a query with a wrong field or type fails as it would there.
LINEAR_SCHEMA = """
input Text { eqIgnoreCase: String, containsIgnoreCase: String, nin: [String!] }
input Id { eq: ID }
input Named { key: Text, name: Text, displayName: Text, type: Text }
input Some { some: Named }
input IssueFilter {
  id: Id, team: Named, state: Named, assignee: Named, labels: Some, title: Text, description: Text
  and: [IssueFilter!], or: [IssueFilter!]
}
input CommentFilter { id: Id }
input CommentCreateInput { id: String, issueId: String, body: String }
input IssueCreateInput { id: String, teamId: String!, title: String, description: String }
enum IssueRelationType { blocks duplicate related similar }
input IssueRelationCreateInput { id: String, issueId: String!, relatedIssueId: String!, type: IssueRelationType! }
type Node { id: ID, name: String, displayName: String, relatedIssue: Issue }
type Nodes { nodes: [Node!]! }
type Issue {
  id: ID!, identifier: String!, url: String!, title: String!, description: String, createdAt: String!
  labels: Nodes!, relations: Nodes!, assignee: Node
}
type PageInfo { hasNextPage: Boolean!, endCursor: String }
type Issues { nodes: [Issue!]!, pageInfo: PageInfo! }
type Made { success: Boolean!, issue: Issue }
type Query {
  viewer: Node!, issue(id: String!): Issue!, teams(filter: Named): Nodes!, comments(filter: CommentFilter): Nodes!
  issues(filter: IssueFilter, after: String, first: Int, includeArchived: Boolean): Issues!
}
type Mutation {
  commentCreate(input: CommentCreateInput!): Made!, issueCreate(input: IssueCreateInput!): Made!
  issueRelationCreate(input: IssueRelationCreateInput!): Made!
}
"""


class Linear(Fake):
    name, query, longest = "linear", 'team:ENG label:"on call" slow', 50_000
    own_settings: ClassVar = {"team": "ENG"}
    authorization, signature = TOKEN, ("linear-signature", "")
    schema = build_schema(LINEAR_SCHEMA)

    def __init__(self):
        super().__init__()
        self.comment_ids = []

    def key(self, issue):
        return f"ENG-{issue.number}"

    def page(self, issue):
        return f"https://linear.app/acme/issue/{self.key(issue)}/checkout-is-slow"

    def limit(self, seconds):
        reset = str(round((time.time() + seconds) * 1000))
        headers = {"X-RateLimit-Requests-Remaining": "0", "X-RateLimit-Requests-Reset": reset}
        return 400, {"errors": [{"message": "Rate limit exceeded", "extensions": {"code": "RATELIMITED"}}]}, headers

    def answer(self, request):
        root = {
            "viewer": {"name": "rootcall"},
            "teams": lambda _, **asked: {"nodes": [{"id": "team"}] * (asked["filter"]["key"]["eqIgnoreCase"] == "ENG")},
            "issue": lambda _, **asked: self._issue(self._known(asked["id"])),
            "issues": lambda _, **asked: self._list(asked["filter"], int(asked["after"] or 0)),
            "comments": lambda _, **asked: {"nodes": [{}] * (asked["filter"]["id"]["eq"] in self.comment_ids)},
            "commentCreate": lambda _, **asked: self._comment(asked["input"]),
            "issueCreate": lambda _, **asked: self._open(asked["input"]),
            "issueRelationCreate": lambda _, **asked: self._relate(asked["input"]),
        }
        return 200, graphql_sync(
            self.schema, request.json["query"], root, variable_values=request.json["variables"]
        ).formatted

    def event(self, event, issue, comment="", age=0):
        data = self._issue(issue) | {"state": {"type": "completed" if event == "closed" else issue.state}}
        payload = {"type": "Issue", "action": "create" if event in ("opened", "commented") else "update"}
        payload |= {
            "data": data | {"labels": data["labels"]["nodes"]},
            "webhookTimestamp": int(time.time() - age) * 1000,
        }
        if event == "commented":
            payload |= {"type": "Comment", "data": {"id": "77", "body": comment, "issue": data}}
        before = {"labelled": {"labelIds": []}, "reopened": {"completedAt": iso(START)}}.get(event, {"priority": 1})
        return payload | {"updatedFrom": before}, {}

    def _known(self, key):
        if not (issue := next((one for one in self.issues if key in (one.id, self.key(one))), None)):
            raise LookupError("Entity not found: Issue")
        return issue

    def _list(self, wanted, start):
        ended = [
            kind for part in wanted.get("and", ()) for kind in part.get("state", {}).get("type", {}).get("nin", ())
        ]
        issues = [one for one in self.issues if one.state not in ended]
        found = [self._issue(one) for one in issues if wanted.get("id", {"eq": one.id})["eq"] == one.id]
        more = {"hasNextPage": start + PAGE < len(found), "endCursor": str(start + PAGE)}
        return {"nodes": found[start:][:PAGE], "pageInfo": more}

    def _comment(self, given):
        assert given["id"][14] == "4" and given["id"] not in self.comment_ids and len(given["body"]) <= self.longest
        self.comment_ids.append(given["id"])
        self._known(given["issueId"]).comments.append(given["body"])
        return {"success": True}

    def _open(self, given):
        assert given["teamId"] == "team" and len(given["description"]) <= self.longest
        return {"success": True, "issue": self._issue(self.add(given["title"], given["description"], id=given["id"]))}

    def _relate(self, given):
        self._known(given["issueId"]).links.append(self._known(given["relatedIssueId"]).number)
        return {"success": True}

    def _issue(self, issue):
        about = {"id": issue.id or "uuid", "identifier": self.key(issue), "url": self.page(issue), "title": issue.title}
        return about | {
            "description": issue.body or None,
            "createdAt": iso(issue.created).replace("Z", ".000Z"),
            "labels": {"nodes": [{"name": name} for name in issue.labels]},
            "relations": {"nodes": [{"relatedIssue": {"identifier": f"ENG-{number}"}} for number in issue.links]},
            "assignee": issue.assignee and {"name": issue.assignee},
        }


class PagerDuty(Fake):
    """An incident has no labels, so an issue's first is the name of its service."""

    name, query, longest = "pagerduty", "urgency:high service:PSVC123", 2_000
    own_settings: ClassVar = {"email": "bot@acme.example", "service": "PSVC123"}
    authorization, signature = f"Token token={TOKEN}", ("x-pagerduty-signature", "v1=0ld,v1=")

    def key(self, issue):
        return f"Q1ABCDE{issue.number}"

    def page(self, issue):
        return f"https://acme.pagerduty.com/incidents/{self.key(issue)}"

    def limit(self, seconds):
        return 429, {"error": {"message": "Rate Limit Exceeded", "code": 2020}}, {"ratelimit-reset": str(seconds)}

    def answer(self, request):
        _, _, key, part = [*request.route.split("/"), "", ""][:4]
        if request.route == "/abilities":
            return 200, {"abilities": []}
        if request.method == "POST" and "From" not in request.headers:
            return 400, {"error": {"message": "Requester User Not Found", "code": 1027}}
        if request.method == "POST" and not key:
            given = request.json["incident"]
            return 201, {
                "incident": self._incident(self.add(given["title"], given["body"]["details"], id=given["incident_key"]))
            }
        if not key:
            asked, start = parse_qs(urlsplit(request.path).query), int(request.query["offset"])
            since = 0 if "all" in asked.get("date_range", ()) else START - 30 * DAY  # its present is START
            issues = [one for one in self.issues if one.created >= since]
            found = [self._incident(one) for one in issues if one.id in asked.get("incident_key", [one.id])]
            return 200, {"incidents": found[start:][:PAGE], "more": start + PAGE < len(found)}
        if not (issue := self._numbered(key)):
            return 404, {"error": {"message": "Not Found", "code": 2100}}
        if request.method == "POST":
            issue.comments.append(request.json["note"]["content"])
            return 201, request.json
        alerts = [{"body": {"details": {"firing": issue.body}}}] * bool(issue.body and not issue.id)
        parts = {"": self._incident(issue), "alerts": alerts, "notes": [{"content": text} for text in issue.comments]}
        return 200, {part or "incident": parts[part]}

    def event(self, event, issue, comment=""):
        kind = {"opened": "triggered", "commented": "annotated", "closed": "resolved"}.get(event, event)
        note = {"id": "77", "content": comment, "incident": {"id": self.key(issue)}}
        return {
            "event": {"event_type": f"incident.{kind}", "data": note if event == "commented" else self._incident(issue)}
        }, {}

    def _incident(self, issue):
        about = {"id": self.key(issue), "html_url": self.page(issue), "title": issue.title, "incident_key": issue.id}
        return about | {
            "created_at": iso(issue.created),
            "service": {"summary": next(iter(issue.labels), "Shop")},
            "assignments": [{"assignee": {"summary": issue.assignee}}] * bool(issue.assignee),
        }


FAKES = (GitHub, JiraCloud, JiraDataCenter, Linear, PagerDuty)
