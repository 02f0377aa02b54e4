"""One history, as a clone, on a real Gitea, and behind fakes of GitHub and GitLab that answer from that clone."""

import base64
import re
from urllib.parse import unquote

import pytest

from tests.support.openapi import Spec
from tests.support.repositories import History, git

TOKEN = "dummy-read-token"
CODE = "".join(f"line {number}\n" for number in range(1, 30))


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    history = History({"app.py": f"\n\n{CODE}", "old name.py": CODE, "gone.py": "x = 1\n"})
    history.commit("Change a line", {"app.py": ("line 7\n", "line seven\n")})
    branch = history.commit(
        "Rename, delete and add", {"old name.py": None, "dir/né w.py": CODE, "gone.py": None, "logo.png": b"\0\1"}
    )
    main = history.commit("Add a file", {"-rf": "dash\n"}, [1])
    history.commit(
        "Merge", {"old name.py": None, "dir/né w.py": CODE, "gone.py": None, "logo.png": b"\0\1"}, [main, branch]
    )
    history.clone = history.save(tmp_path_factory.mktemp("shop"))
    git(history.clone, "tag", "v1.0.0", history.ids[0])
    git(history.clone, "tag", "1.1.0", history.ids[-1])
    return history


class Fake:
    def __init__(self, history):
        self.history, self.deployments = history, []

    def __call__(self, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 404, {"message": "Not Found"}
        for pattern, answer in self.routes():
            if match := re.fullmatch(pattern, request.route):
                try:
                    return 200, answer(request.query, *map(unquote, match.groups()))
                except KeyError:
                    break
        return 404, {"message": "Not Found"}

    def git(self, *arguments):
        return git(self.history.clone, "-c", "core.quotePath=false", *arguments)

    def id_of(self, ref):
        ids = self.history.ids
        return (
            {"v1.0.0": ids[0], "1.1.0": ids[-1], "HEAD": ids[-1]} | {key[:n]: key for key in ids for n in (7, 12, 40)}
        )[ref]

    def log(self, wanted):
        """The id, subject and parents of each commit, newest first."""
        return [line.split("|") for line in self.git("log", "--format=%H|%s|%P", wanted).splitlines()]

    def changes(self, key):
        """The old path, the new path and the hunks of each file."""
        for part in self.git("show", "--format=", "--first-parent", "-M", key).split("diff --git ")[1:]:
            old, new = re.match(r"a/(.*) b/(.*)", part).groups()
            yield old, new, part[part.index("@@") :] if "@@" in part else ""

    def tree(self, key):
        files = self.history.trees[self.history.ids.index(key)]
        return {path: text.encode() if isinstance(text, str) else text for path, text in files.items() if text}


class GitHub(Fake):
    def __init__(self, history):
        super().__init__(history)
        self.spec = Spec("github")

    def routes(self):
        base = "/repos/acme/shop"
        yield (
            f"{base}/commits",
            lambda query: [self.commit(*row) for row in self.log(query["sha"])][: int(query["per_page"])],
        )
        yield f"{base}/commits/([^/]+)", self.whole_commit
        yield rf"{base}/compare/(\w+)\.\.\.(\w+)", self.compare
        yield rf"{base}/git/trees/(\w+)", self.listing
        yield f"{base}/contents/(.+)", self.content
        yield (
            f"{base}/deployments",
            lambda query: [self.deployment(at, *row) for at, row in enumerate(self.deployments)][::-1],
        )
        yield rf"{base}/deployments/(\d+)/statuses", self.statuses

    def commit(self, key, subject, parents):
        commit = self.spec.example("commit") | {"sha": key}
        commit["commit"]["message"], commit["commit"]["author"]["name"] = f"{subject}\n\nMore.", "Dev"
        commit["files"] = []
        return commit | {"parents": [commit["parents"][0] | {"sha": parent} for parent in parents.split()]}

    def whole_commit(self, _query, ref):
        commit = self.commit(*self.log(self.id_of(ref))[0])
        example = self.spec.example("commit")["files"][0]
        shape = {"sha": "0" * 40} | {name: value for name, value in example.items() if name != "patch"}
        shape |= {"contents_url": shape["raw_url"]}
        commit["files"] = [
            shape
            | {"filename": new, "changes": len(patch)}
            | ({"patch": patch} if patch else {})
            | ({"status": "renamed", "previous_filename": old} if old != new else {})
            for old, new, patch in self.changes(commit["sha"])
        ]
        return commit

    def compare(self, _query, base, head):
        commits = [self.commit(*row) for row in self.log(f"{base}..{head}")][::-1]
        plain = self.commit(base, "", "")
        shape = self.spec.example("commit-comparison")
        return shape | {"commits": commits, "files": [], "base_commit": plain, "merge_base_commit": plain}

    def listing(self, _query, key):
        entries = [{"path": path, "type": "blob", "mode": "100644", "sha": key} for path in self.tree(key)]
        return {"sha": key, "url": "https://api.github.test/", "truncated": False, "tree": entries}

    def content(self, query, path):
        data = self.tree(query["ref"])[path]
        shape = self.spec.example("content-file-response-if-content-is-a-file")
        return shape | {"size": len(data), "content": base64.encodebytes(data).decode()}

    def deployment(self, number, time, key, ref, _succeeded):
        return self.spec.example("deployment-items")[0] | {"id": number, "sha": key, "ref": ref, "created_at": time}

    def statuses(self, _query, number):
        time, _, _, succeeded = self.deployments[int(number)]
        shape = self.spec.example("deployment-status-items")[0] | {"created_at": time}
        return [shape | {"state": state} for state in ("inactive", "success" if succeeded else "failure", "pending")]


class GitLab(Fake):
    def routes(self):
        base = "/projects/acme%2Fshop/repository"
        yield f"{base}/commits", lambda query: [self.commit(*row) for row in self.log(query["ref_name"])]
        yield f"{base}/commits/([^/]+)", lambda _, ref: {"id": self.id_of(ref)}
        yield rf"{base}/commits/(\w+)/diff", self.diff
        yield f"{base}/tree", lambda query: [{"path": path, "type": "blob"} for path in self.tree(query["ref"])]
        yield f"{base}/files/([^/]+)/raw", lambda query, path: self.tree(query["ref"])[path]
        yield "/projects/acme%2Fshop/deployments", self.successes

    def commit(self, key, subject, parents):
        about = {"author_name": "Dev", "committed_date": "2026-03-01T00:00:00.000Z"}
        return about | {"id": key, "message": f"{subject}\n", "parent_ids": parents.split()}

    def diff(self, _query, key):
        binary = "Binary files /dev/null and b/logo.png differ\n"
        return [
            {"old_path": old, "new_path": new, "diff": patch or (binary if old == new else "")}
            for old, new, patch in self.changes(key)
        ]

    def successes(self, query):
        assert (query["status"], query["order_by"]) == ("success", "finished_at")
        rows = [row for row in self.deployments[::-1] if row[3]]
        return [{"updated_at": time, "sha": key, "ref": ref, "deployable": None} for time, key, ref, _ in rows]


@pytest.fixture
def hosted(shop, serve):
    """Starts a fake, and returns it with the pack's settings. GitHub's is held to its specification."""
    problems = []

    def start(kind, **host):
        fake = {"github": GitHub, "gitlab": GitLab}[kind](shop)
        fake.server = serve(fake.spec.guarding(fake, problems) if kind == "github" else fake)
        hosts = {"git.test": {"kind": kind, "url": fake.server.url, "token": TOKEN} | host}
        return fake, {"hosts": hosts, "repositories": {"shop": "git@git.test:acme/shop.git"}}

    yield start
    assert problems == []


@pytest.fixture(scope="session")
def on_gitea(shop, gitea):
    repository = gitea.new_repository()
    repository.git("fetch", "--quiet", "--tags", "--update-head-ok", shop.clone, "main:main")
    repository.git("push", "--quiet", "--tags", "origin", "main")
    repository.push()
    host = {"kind": "gitea", "url": f"{gitea.url}/api/v1", "token": gitea.read_token}
    return {"hosts": {gitea.url.removeprefix("http://"): host}, "repositories": {"shop": repository.url}}


@pytest.fixture(
    params=["clone", "gitlab", *(pytest.param(kind, marks=pytest.mark.servers) for kind in ("github", "gitea"))]
)
def anywhere(request, shop, hosted):
    if request.param == "clone":
        return {"repositories": {"shop": str(shop.clone)}}
    return request.getfixturevalue("on_gitea") if request.param == "gitea" else hosted(request.param)[1]
