"""Fakes of GitHub and GitLab for pull requests, over one repository that is kept in memory.

GitHub's replies start from the examples in its OpenAPI specification; GitLab's are written from its documentation.
"""

import hashlib
import re
from base64 import b64decode, b64encode
from urllib.parse import unquote

from rootcall.core.times import iso
from tests.support.openapi import Spec

NAME, READ_TOKEN, WRITE_TOKEN = "acme/deploy", "dummy-read-token", "dummy-write-token"
FILE, EXECUTABLE, LINK, FOLDER = "100644", "100755", "120000", "040000"


class Executable(bytes):
    pass


class Link(bytes):
    pass


class FakeHost:
    """`commit` and `merge` are those of `lab.gitea.Repository`. `failures` maps a route's end to a status."""

    def __init__(self):
        self.blobs, self.trees, self.commits, self.branches = {}, {}, {}, {}
        self.pulls, self.failures, self.writes, self.problems = [], {}, [], []
        self.page_size = 100

    def commit(self, message, files, branch="main", parents=None):
        entries = {
            path: None
            if data is None
            else ({Executable: EXECUTABLE, Link: LINK}.get(type(data), FILE), self._blob(data))
            for path, data in files.items()
        }
        parents = parents or ([self.branches[branch]] if branch in self.branches else [])
        self.branches[branch] = self._commit(message, parents, self._tree(self._flat(parents[:1]) | entries))
        return self.branches[branch]

    def push(self):
        pass

    def files(self, branch="main"):
        kinds = {FILE: bytes, EXECUTABLE: Executable, LINK: Link}
        return {
            path: kinds[mode](self.blobs[blob]) for path, (mode, blob) in self._flat([self.branches[branch]]).items()
        }

    def merge(self, number, now=1_800_000_000):
        pull = self.pulls[number - 1]
        head, base = self.branches.pop(pull["head"]), self.branches[pull["base"]]
        before, after = self._flat(self.commits[head]["parents"]), self._flat([head])
        changed = {path: after.get(path) for path in before | after if before.get(path) != after.get(path)}
        merged = self._commit("Merge", [base, head], self._tree(self._flat([base]) | changed))
        self.branches[pull["base"]] = merged
        pull.update(state="merged", commit=merged, merged_at=iso(now))
        return merged

    def _blob(self, data):
        data = data.encode() if isinstance(data, str) else bytes(data)
        key = hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()
        self.blobs[key] = data
        return key

    def _tree(self, flat):
        entries = {path: entry for path, entry in flat.items() if entry and "/" not in path}
        for folder in {path.partition("/")[0] for path, entry in flat.items() if entry and "/" in path}:
            inside = {path.partition("/")[2]: entry for path, entry in flat.items() if path.startswith(f"{folder}/")}
            entries[folder] = (FOLDER, self._tree(inside))
        key = hashlib.sha1(repr(sorted(entries.items())).encode()).hexdigest()
        self.trees[key] = entries
        return key

    def _commit(self, message, parents, tree):
        key = hashlib.sha1(repr((message, parents, tree)).encode()).hexdigest()
        self.commits[key] = {"id": key, "message": message, "parents": parents, "tree": tree}
        return key

    def _flat(self, commits):
        return self._under(self.commits[commits[0]]["tree"]) if commits else {}

    def _under(self, tree, prefix=""):
        flat = {}
        for name, (mode, key) in self.trees[tree].items():
            flat |= self._under(key, f"{prefix}{name}/") if mode == FOLDER else {prefix + name: (mode, key)}
        return flat

    def _named(self, prefix):
        return {key[: len(prefix)]: commit for key, commit in self.commits.items()}[prefix]

    def _history(self, commit):
        commit = self._named(commit)
        return {commit["id"]}.union(*map(self._history, commit["parents"]))

    def _open(self, head, base, title, body):
        assert {head, base} <= set(self.branches)
        pull = {"number": len(self.pulls) + 1, "head": head, "base": base, "title": title, "body": body}
        self.pulls.append(pull | {"state": "open", "comments": [], "fork": False, "tip": self.branches[head]})
        return self.pulls[-1]

    def _page(self, request, items):
        page, size = int(request.query.get("page", 1)), self.page_size
        more = {"Link": '<https://example.test/?page=2>; rel="next"'} if len(items) > page * size else {}
        return 200, items[(page - 1) * size : page * size], more

    def __call__(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token != WRITE_TOKEN and (token != READ_TOKEN or request.method != "GET"):
            return 403, {"message": "Resource not accessible"}
        if status := next((status for end, status in self.failures.items() if request.route.endswith(end)), None):
            return status, {"message": "Injected"}
        if request.method != "GET":
            self.writes.append(f"{request.method} {request.route.removeprefix(self.root)}")
        for pattern, answer in self.routes(request).items():
            if match := re.fullmatch(pattern, f"{request.method} {request.route.removeprefix(self.root)}"):
                try:
                    reply = answer(*map(unquote, match.groups()))
                except KeyError:
                    break
                return reply if isinstance(reply, tuple) else (200 if request.method == "GET" else 201, reply)
        return 404, {"message": "Not Found"}


class FakeGitHub(FakeHost):
    kind, root = "github", f"/repos/{NAME}"

    def __init__(self):
        super().__init__()
        self.spec = Spec("github")
        self.answer = self.spec.guarding(self, self.problems)

    def routes(self, request):
        like, pull = self.spec.example, lambda number: self.pulls[int(number) - 1]
        return {
            "GET ": lambda: self._repository() | {"default_branch": "main"},
            "GET /branches/(.+)": lambda name: like("branch-get") | {"commit": self._shown(self.branches[name])},
            "GET /commits/(.+)": self._shown,
            r"GET /compare/(\w+)\.\.\.(\w+)": lambda base, head: (
                like("commit-comparison") | {"total_commits": len(self._history(head) - self._history(base))}
            ),
            "GET /git/trees/(.+)": lambda key: self._listing(self.commits.get(key, {}).get("tree", key)),
            "GET /git/blobs/(.+)": lambda key: like("blob") | {"content": b64encode(self.blobs[key]).decode()},
            "GET /git/commits/(.+)": self._git_commit,
            "POST /git/blobs": lambda: like("short-blob") | {"sha": self._blob(b64decode(request.json["content"]))},
            "POST /git/trees": lambda: self._new_tree(**request.json),
            "POST /git/commits": lambda: self._git_commit(self._commit(**request.json)),
            "POST /git/refs": lambda: self._new_ref(**request.json),
            "POST /pulls": lambda: self._pull(self._open(**request.json)),
            "GET /pulls": lambda: self._page(request, [self._pull(found) for found in self._matching(**request.query)]),
            r"GET /pulls/(\d+)": lambda number: self._pull(pull(number)),
            r"GET /issues/(\d+)/comments": lambda number: self._page(
                request, [like("issue-comment") | {"body": body} for body in pull(number)["comments"]]
            ),
            r"POST /issues/(\d+)/comments": lambda number: (
                pull(number)["comments"].append(request.json["body"]) or like("issue-comment")
            ),
        }

    def _repository(self):
        example = self.spec.example("full-repository-default-response")
        return {
            key: value for key, value in example.items() if key not in ("parent", "source", "template_repository")
        } | {"language": None}

    def _shown(self, prefix):
        commit, example = self._named(prefix), self.spec.example("commit")
        example["commit"]["message"], example["files"] = commit["message"], []
        return example | {
            "sha": commit["id"],
            "parents": [example["parents"][0] | {"sha": key} for key in commit["parents"]],
        }

    def _git_commit(self, key):
        example = self.spec.example("git-commit-2")
        return example | {"sha": key, "tree": example["tree"] | {"sha": self.commits[key]["tree"]}}

    def _listing(self, tree):
        entries = [
            {"path": name, "mode": mode, "sha": key, "type": "tree" if mode == FOLDER else "blob"}
            for name, (mode, key) in self.trees[tree].items()
        ]
        return {"sha": tree, "url": "https://example.test", "truncated": False, "tree": entries}

    def _new_tree(self, base_tree, tree):
        entries = {entry["path"]: entry["sha"] and (entry["mode"], entry["sha"]) for entry in tree}
        return self._listing(self._tree(self._under(base_tree) | entries))

    def _new_ref(self, ref, sha):
        if (name := ref.removeprefix("refs/heads/")) in self.branches:
            return 422, {"message": "Reference already exists", "documentation_url": "https://example.test"}
        self.branches[name] = sha
        return self.spec.example("git-ref")

    def _matching(self, state, head=None, **_):
        wanted = (pull for pull in reversed(self.pulls) if state in ("all", pull["state"]))
        return [pull for pull in wanted if head is None or (head == f"acme:{pull['head']}" and not pull["fork"])]

    def _pull(self, pull):
        example = self.spec.example("pull-request")
        example["head"]["ref"] = pull["head"]
        example["head"]["repo"]["id"] = example["base"]["repo"]["id"] + pull["fork"]
        return example | {
            "number": pull["number"],
            "labels": [],
            "requested_teams": [],
            "html_url": f"https://example.test/{NAME}/pull/{pull['number']}",
            "state": "open" if pull["state"] == "open" else "closed",
            "merged_at": pull.get("merged_at"),
            "merge_commit_sha": pull.get("commit", "f" * 40),  # a trial merge, until then
        }


class FakeGitLab(FakeHost):
    kind, root = "gitlab", "/projects/acme%2Fdeploy"

    @property
    def answer(self):
        return self

    def routes(self, request):
        query, pull = request.query, lambda number: self.pulls[int(number) - 1]
        return {
            "GET ": lambda: {"id": 7, "default_branch": "main"},
            "GET /repository/branches/([^/]+)": lambda name: {"name": name, "commit": self._shown(self.branches[name])},
            "GET /repository/commits/([^/]+)": self._shown,
            "GET /repository/compare": lambda: {
                "commits": [self._shown(key) for key in self._history(query["to"]) - self._history(query["from"])]
            },
            "GET /repository/tree": lambda: self._page(request, self._listing(query["ref"], query.get("path", ""))),
            "GET /repository/blobs/([^/]+)/raw": lambda key: self.blobs[key],
            "POST /repository/commits": lambda: self._new_commit(**request.json),
            "POST /merge_requests": lambda: self._request(
                self._open(*(request.json[key] for key in ("source_branch", "target_branch", "title", "description")))
            ),
            "GET /merge_requests": lambda: self._page(request, self._matching(**query)),
            r"GET /merge_requests/(\d+)": lambda number: self._request(pull(number)),
            r"GET /merge_requests/(\d+)/notes": lambda number: self._page(
                request, [{"id": 1, "body": body} for body in pull(number)["comments"]]
            ),
            r"POST /merge_requests/(\d+)/notes": lambda number: (
                pull(number)["comments"].append(request.json["body"]) or {"id": 1}
            ),
        }

    def _shown(self, prefix):
        commit = self._named(prefix)
        return {"id": commit["id"], "message": commit["message"], "parent_ids": commit["parents"]}

    def _listing(self, ref, path):
        tree = self.commits[ref]["tree"]
        for name in filter(None, path.split("/")):
            tree = self.trees[tree][name][1]
        return [{"name": name, "mode": mode, "id": key} for name, (mode, key) in self.trees[tree].items()]

    def _new_commit(self, branch, start_sha, commit_message, actions):
        flat = self._flat([start_sha])
        for action in actions:
            kind, path = action["action"], action["file_path"]
            if branch in self.branches or (kind == "create") == (path in flat):
                return 400, {"message": "A branch or a file with this name exists, or does not exist"}
            if kind == "delete":
                del flat[path]
            elif kind == "chmod":
                flat[path] = (EXECUTABLE if action["execute_filemode"] else FILE, flat[path][1])
            else:
                flat[path] = (flat.get(path, [FILE])[0], self._blob(b64decode(action["content"])))
        self.branches[branch] = self._commit(commit_message, [start_sha], self._tree(flat))
        return self._shown(self.branches[branch])

    def _matching(self, state, source_branch=None, **_):
        requests = map(self._request, reversed(self.pulls))
        return [
            one for one in requests if state in ("all", one["state"]) and source_branch in (None, one["source_branch"])
        ]

    def _request(self, pull):
        return {
            "iid": pull["number"],
            "web_url": f"https://example.test/{NAME}/-/merge_requests/{pull['number']}",
            "state": "opened" if pull["state"] == "open" else pull["state"],
            "source_branch": pull["head"],
            "source_project_id": 7 + pull["fork"],
            "target_project_id": 7,
            "sha": pull["tip"],
            "merge_commit_sha": pull.get("commit"),
            "squash_commit_sha": None,
            "merged_at": pull.get("merged_at"),
        }
