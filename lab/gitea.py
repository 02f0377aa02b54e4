"""A real Gitea on loopback, and repositories in it."""

import base64
import json
import os
import secrets
import shutil
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from lab.servers import DIRECT, Process, free_port, program, wait_for

OWNER = "acme"
_CONFIG = """\
RUN_MODE = prod
WORK_PATH = {folder}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1000$32
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[oauth2]
ENABLED = false
[actions]
ENABLED = false
[packages]
ENABLED = false
[mirror]
ENABLED = false
[repository]
DISABLE_MIGRATIONS = true
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[log]
LEVEL = Warn
logger.router.MODE =
"""


class Gitea(Process):
    """One user, `OWNER`, owns every repository. `read_token` can only read them; `write_token` can change them."""

    def __init__(self):
        self.folder, port = Path(tempfile.mkdtemp(prefix="rootcall-gitea-")), free_port()
        self.url, self._password = f"http://127.0.0.1:{port}", secrets.token_hex(12)
        config = self.folder / "app.ini"
        config.write_text(_CONFIG.format(folder=self.folder, port=port))
        # Neither Gitea nor git may see the user's own Git configuration.
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "GIT_CONFIG_NOSYSTEM": "1"}
        gitea = [program("gitea"), "--config", str(config), "--work-path", str(self.folder)]
        user = ["--username", OWNER, "--password", self._password, "--email", f"{OWNER}@example.test"]
        for command in (["migrate"], ["admin", "user", "create", "--admin", "--must-change-password=false", *user]):
            subprocess.run([*gitea, *command], check=True, capture_output=True, env=self.environment)
        super().__init__([*gitea, "web"], self.folder / "gitea.log", env=self.environment, cwd=self.folder)
        self.wait_until_up(f"{self.url}/api/healthz")
        self.read_token = self._token("read:repository")
        self.write_token = self._token("write:repository", "write:issue")

    @property
    def authorization(self):
        return "Basic " + base64.b64encode(f"{OWNER}:{self._password}".encode()).decode()

    def api(self, method, path, body=None):
        """Calls `/api/v1` as the owner, and returns the reply's JSON."""
        headers = {"Authorization": self.authorization, "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/api/v1{path}", data, headers, method=method)
        with DIRECT.open(request, timeout=60) as reply:
            return json.loads(reply.read() or "null")

    def new_repository(self, name=None):
        return Repository(self, name or f"repo-{secrets.token_hex(4)}")

    def stop(self):
        super().stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _token(self, *scopes):
        return self.api("POST", f"/users/{OWNER}/tokens", {"name": scopes[0], "scopes": scopes})["sha1"]


class Repository:
    """A private repository and a clone of it. Commits stay in the clone until `push`, which takes about a second."""

    def __init__(self, gitea, name):
        self.gitea, self.name = gitea, f"{OWNER}/{name}"
        self.url, self.clone = f"{gitea.url}/{self.name}", gitea.folder / "clones" / name
        gitea.api("POST", "/user/repos", {"name": name, "private": True, "default_branch": "main"})
        self.clone.mkdir(parents=True)
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("remote", "add", "origin", f"{self.url}.git")

    def git(self, *arguments):
        """Runs git in the clone, and returns what it printed."""
        settings = (
            f"http.extraHeader=Authorization: {self.gitea.authorization}",
            "user.name=dev",
            "user.email=dev@example.test",
        )
        command = ["git", *(part for setting in settings for part in ("-c", setting)), *arguments]
        done = subprocess.run(command, cwd=self.clone, env=self.gitea.environment, capture_output=True, check=True)
        return done.stdout.decode()

    def commit(self, message, files):
        """Commits `files`, a path for each text or bytes, where None deletes. Returns the commit's id."""
        for path, content in files.items():
            file = self.clone / path
            if content is None:
                file.unlink()
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content.encode() if isinstance(content, str) else content)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD").strip()

    def push(self):
        """Pushes the current branch, and returns once the API shows it."""
        self.git("push", "--quiet", "origin", "HEAD")
        branch, head = self.git("branch", "--show-current").strip(), self.git("rev-parse", "HEAD").strip()
        wait_for(lambda: self.api("GET", f"/branches/{branch}")["commit"]["id"] == head, "the push")

    def pull(self):
        self.git("pull", "--quiet", "--ff-only", "origin", "main")

    def api(self, method, path="", body=None):
        return self.gitea.api(method, f"/repos/{self.name}{path}", body)

    def merge(self, number, how="merge"):
        """Merges a pull request, as a reviewer would. Gitea refuses until it has checked for conflicts."""
        wait_for(lambda: self.api("POST", f"/pulls/{number}/merge", {"Do": how}) is None, "the merge")
