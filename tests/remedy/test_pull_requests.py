"""The whole loop, on real Gitea and a real API server. lab/gitops.py stands in for Argo CD and Flux."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx2
import pytest

from lab.campaign.running import VERIFY
from lab.campaign.scenarios import firing
from lab.gitops import FOLDER, Argo, Flux
from lab.servers import wait_for
from lab.site import PATIENCE, Site

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("remedy")]

KUSTOMIZATION = """\
resources: [tickets.yaml]
images:
  - name: example.test/tickets   # built by CI
    newTag: "1"
"""
TICKETS = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: tickets}
spec:
  replicas: 3
  selector: {matchLabels: {app: tickets}}
  template:
    metadata: {labels: {app: tickets}}
    spec:
      nodeSelector: {pool: POOL}
      containers:
        - name: main
          image: example.test/tickets
          ports: [{containerPort: 8080}]
          resources:
            limits:
              memory: 256Mi
"""
BAD_TAG = ("kustomization.yaml", '"1"', '"missing"')
BAD_LIMIT = ("tickets.yaml", "256Mi", "16Mi")
BAD_SECRET = (
    "tickets.yaml",
    "          ports:",
    "          envFrom: [{secretRef: {name: tickets-keys}}]\n          ports:",
)


class Shop:
    """A site whose `tickets` is deployed from Git."""

    def __init__(self, site, gitea, controller, api=None):
        self.site, self.repository = site, gitea.new_repository()
        self.files = {"kustomization.yaml": KUSTOMIZATION, "tickets.yaml": TICKETS.replace("POOL", site.namespace)}
        self.repository.commit("Deploy tickets", {f"{FOLDER}/{name}": text for name, text in self.files.items()})
        self.repository.push()
        self.controller = controller(site, self.repository)
        self.controller.sync()
        host = {
            "kind": "gitea",
            "url": f"{api or gitea.url}/api/v1",
            "token": gitea.read_token,
            "write_token": gitea.write_token,
        }
        git = {
            "hosts": {gitea.url.removeprefix("http://"): host},
            "pull_requests": {"repositories": [self.repository.url]},
        }
        self.config = {
            "packs": {"kubernetes": {"kubeconfig": str(site.plane.kubeconfig)}, "git": git},
            "remedy": {"verify": VERIFY | {"live_interval": 0.5}},
        }
        self.alert = firing("TicketsDegraded", namespace=site.namespace, deployment="tickets")
        Path("rootcall.yaml").write_text(json.dumps(self.config))

    def release(self, name, old, new, symptom):
        """Pushes and deploys one bad commit among harmless ones, and returns its id."""
        commit = self.repository.commit
        commit("Explain the layout", {"README.md": "tickets is in apps/site.\n"})
        bad = commit("Tidy up", {f"{FOLDER}/{name}": self.files[name].replace(old, new)})
        commit("Move staging on", {"apps/staging/kustomization.yaml": KUSTOMIZATION.replace('"1"', '"2"')})
        commit("Add an owner", {f"{FOLDER}/OWNERS": "dev\n"})
        self.repository.push()
        self.controller.sync()
        self.site.until(lambda: self.site.says(symptom))
        self.alert = firing("TicketsDegraded", namespace=self.site.namespace, deployment="tickets")
        return bad

    def investigate(self, cli):
        Path("alert.json").write_text(json.dumps(self.alert))
        return cli.json("investigate", "--alert", "alert.json", "--no-model")

    def merge_and_deploy(self):
        self.repository.merge(1)
        self.controller.sync()

    def pull_requests(self):
        return self.repository.api("GET", "/pulls?state=all")

    def comments(self):
        return [comment["body"] for comment in self.repository.api("GET", "/issues/1/comments")]


@pytest.fixture
def shop(lab, gitea, stack):
    site = stack.enter_context(closing(Site(lab.plane, resources={"limits": {"memory": "256Mi"}})))
    return lambda *arguments: Shop(site, gitea, *arguments)


@pytest.mark.parametrize(
    ("controller", "fault", "symptom", "action"),
    [
        pytest.param(Flux, BAD_TAG, "ErrImagePull", "git.set_value", id="tag"),
        pytest.param(Argo, BAD_SECRET, "CreateContainerConfigError", "git.revert", id="revert", marks=pytest.mark.soak),
        pytest.param(Argo, BAD_LIMIT, "OOMKilled", "git.set_value", id="limit", marks=pytest.mark.soak),
    ],
)
def test_from_a_bad_commit_to_the_verdict_on_its_pull_request(shop, cli, controller, fault, symptom, action):
    shop = shop(controller)
    bad = shop.release(*fault, symptom)
    report = shop.investigate(cli)
    assert [commit["id"] for commit in report["diagnosis"]["commits"]] == [bad]
    assert report["proposal"] and report["proposal"]["action"] == action, report["escalation"]
    token, generations = report["proposal"]["token"], shop.site.state()

    opened = cli.json("approve", token, "--wait", "0")
    assert (opened["status"], opened["progress"]["url"]) == ("waiting", f"{shop.repository.url}/pulls/1")
    assert "already used" in cli.error("approve", token, code=1)
    (pull,) = shop.pull_requests()
    assert bad[:7] in pull["body"] and not pull["merged"] and shop.site.state() == generations

    shop.repository.merge(1)
    assert cli.json("verify", token, "--wait", "0")["progress"]["stage"] == "accepted"
    shop.controller.sync()
    assert cli.json("verify", token, "--wait", "2m")["verdict"]["outcome"] == "recovered"
    assert shop.site.healthy()
    assert (shop.repository.clone / FOLDER / fault[0]).read_text() == shop.files[fault[0]]
    (comment,) = shop.comments()
    assert comment.startswith("### Recovered")


@pytest.mark.soak
def test_a_server_that_is_killed_while_it_waits_carries_on(shop, served):
    shop = shop(Argo)
    shop.release(*BAD_TAG, "ErrImagePull")
    server = served(shop.config)
    server.post("webhooks/alertmanager", shop.alert)
    (proposal,) = wait_for(lambda: server.get("proposals")["items"], "a proposal", PATIENCE)
    server.post(f"proposals/{proposal['token']}/approve")
    wait_for(lambda: server.get("proposals")["items"][0].get("progress"), "the pull request", PATIENCE)
    server.kill()
    shop.merge_and_deploy()
    server.start()
    (comment,) = wait_for(shop.comments, "the verdict", PATIENCE)
    assert comment.startswith("### Recovered") and len(shop.pull_requests()) == 1


class Tripwire:
    """A proxy to Gitea that kills a command just before one of its writes arrives, or before it hears the answer."""

    def __init__(self, gitea, route, arrives):
        self.gitea, self.route, self.arrives, self.command = gitea, route, arrives, None

    def __call__(self, request):
        tripped = self.command and request.method == "POST" and request.route.endswith(self.route)
        if not tripped or self.arrives:
            headers = {
                name: request.headers[name] for name in ("Authorization", "Content-Type") if name in request.headers
            }
            url = self.gitea.url + request.path
            reply = httpx2.request(
                request.method, url, headers=headers, content=request.body, trust_env=False, timeout=60
            )
        if tripped:
            self.command.kill()
            return 502, {}
        return reply.status_code, reply.content

    def run(self, *arguments):
        self.command = subprocess.Popen([sys.executable, "-m", "rootcall", *arguments], env=os.environ)
        assert self.command.wait(PATIENCE) == -9
        self.command = None


@pytest.mark.soak
@pytest.mark.parametrize(
    ("route", "arrives", "status"),
    [
        ("/contents", False, "failed"),
        ("/contents", True, "unknown"),
        ("/pulls", False, "unknown"),
        ("/pulls", True, "waiting"),
    ],
)
def test_a_kill_while_it_is_opened_never_opens_a_second(shop, gitea, serve, cli, route, arrives, status):
    tripwire = Tripwire(gitea, route, arrives)
    shop = shop(Argo, serve(tripwire).url)
    shop.release(*BAD_TAG, "ErrImagePull")
    token, opened = shop.investigate(cli)["proposal"]["token"], int(status == "waiting")
    tripwire.run("approve", token)
    assert "already used" in cli.error("approve", token, code=1)
    cli("verify", token, "--wait", "0", code=1 - opened)
    assert cli.json("proposals")["items"][0]["status"] == status
    assert shop.investigate(cli)["proposal"] is None
    assert len(shop.pull_requests()) == opened


@pytest.mark.soak
@pytest.mark.parametrize("arrives", [False, True])
def test_a_kill_while_it_is_commented_leaves_one_comment(shop, gitea, serve, cli, arrives):
    tripwire = Tripwire(gitea, "/comments", arrives)
    shop = shop(Argo, serve(tripwire).url)
    shop.release(*BAD_TAG, "ErrImagePull")
    token = shop.investigate(cli)["proposal"]["token"]
    cli("approve", token, "--wait", "0")
    shop.merge_and_deploy()
    tripwire.run("verify", token)
    assert len(shop.comments()) == arrives
    cli("verify", token)
    assert len(shop.comments()) == 1
