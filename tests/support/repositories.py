"""Git repositories with a made-up history, and bundles of the release that deployed it."""

import json
import os
import subprocess

from rootcall.app import intake
from rootcall.cases.steps import investigate
from tests.support.plugins import with_runtime

RELEASED = 1_772_334_000  # 2026-03-01T03:00:00Z


def git(folder, *arguments, stdin=None):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-C", folder, *arguments]
    return subprocess.run(command, input=stdin, env=environment, capture_output=True, check=True).stdout.decode()


class History:
    """Commits are numbered from 0, and written by one process when `save` is called."""

    def __init__(self, files):
        self.trees, self.subjects, self._stream, self.ids = [], [], [], []
        self.commit("Start", files)

    def commit(self, subject, changes, parents=None):
        """A change is a file's content, None to delete it, or pairs of a text and what replaces it."""
        number = len(self.trees)
        parents = list(range(number))[-1:] if parents is None else parents
        tree = dict(self.trees[parents[0]]) if parents else {}
        message = subject.encode()
        who = b"Dev <dev@example.test> %d +0000" % (RELEASED - 9000 + number)
        lines = [
            b"commit refs/heads/main\nmark :%d\ncommitter %s\ndata %d\n%s" % (number + 1, who, len(message), message)
        ]
        lines += [b"%s :%d" % (b"merge" if at else b"from", parent + 1) for at, parent in enumerate(parents)]
        for path, content in changes.items():
            if isinstance(content, tuple):
                pairs, content = zip(content[::2], content[1::2], strict=True), tree[path]
                for old, new in pairs:
                    assert old in content, (subject, old)
                    content = content.replace(old, new)
            tree[path], name = content, json.dumps(path, ensure_ascii=False).encode()
            data = content.encode() if isinstance(content, str) else content
            lines.append(b"D " + name if data is None else b"M 644 inline %s\ndata %d\n%s" % (name, len(data), data))
        self._stream.append(b"\n".join(lines) + b"\n\n")
        self.trees.append(tree)
        self.subjects.append(subject)
        return number

    def line(self, path, text):
        """The number of the line that holds a text, in the last commit."""
        return next(at for at, line in enumerate(self.trees[-1][path].split("\n"), 1) if text in line)

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        git(folder, "init", "--quiet", "--initial-branch=main", "--template=")
        git(folder, "fast-import", "--quiet", "--force", "--export-marks=.git/marks", stdin=b"".join(self._stream))
        marks = dict(line.split() for line in (folder / ".git" / "marks").read_text().splitlines())
        self.ids = [marks[f":{number + 1}"] for number in range(len(self.trees))]
        return folder


def request(path, status=200, ms=20):
    return json.dumps(
        {"level": "info", "msg": "request", "method": "GET", "path": path, "status": status, "duration_ms": ms}
    )


def write_release(folder, previous, deployed, after, before=(), *, delay=20, component="shop", more=()):
    """Writes a bundle in which `shop` logs `before` all along, and `after` from `delay` seconds after the release.

    A line is a message, or a service and its message. A request in `after` replaces the usual one to its path."""
    usual = [request(path) for path in ("/orders/17", "/cart/total", "/health")]
    rows = []
    for time in range(RELEASED - 600, RELEASED + delay + 400, 20):
        lines = [*usual, *before]
        if time >= RELEASED + delay:
            lines = [line for line in lines if line not in usual or not any(line[:75] == new[:75] for new in after)]
            lines += after
        for at, line in enumerate(lines):
            service, message = line if isinstance(line, tuple) else ("shop", line)
            rows.append({"time": time + at, "service": service, "message": message})
    deploy = {"component": component, "kind": "deploy"}
    changes = [deploy | {"time": RELEASED - 86400} | previous, deploy | {"time": RELEASED} | deployed, *more]
    folder.mkdir(parents=True, exist_ok=True)
    for name, records in (("logs.jsonl", rows), ("changes.jsonl", changes)):
        (folder / name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return folder


def investigated(folder, settings, **options):
    """The report on a bundle, and the case's evidence."""
    bundle = intake.read_bundle(folder)

    async def work(runtime):
        case = intake.open_case(runtime, bundle=bundle)
        return await investigate(case), dict(case.ledger)

    return with_runtime(work, bundle=bundle, config={"packs": {"git": settings}}, **options)
