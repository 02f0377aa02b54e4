import time
from contextlib import closing
from dataclasses import replace

import pytest

from rootcall.app.wiring import open_store
from rootcall.cases import fixes, outbox
from rootcall.core.case_options import CaseOptions
from rootcall.core.changes import ChangeRecord
from rootcall.packs import git
from rootcall.plugin import ActionCall
from rootcall.remedy import decisions
from rootcall.remedy.settings import Remedies
from rootcall.store.store import update_case
from tests.support.git_hosts import NAME, READ_TOKEN, WRITE_TOKEN, FakeGitHub, FakeGitLab
from tests.support.valve import ADA, QUICK, Plant, investigated


class Bench:
    """The plant of `tests.support.valve`, deployed from a repository. Its valve opens when a test deploys."""

    def __init__(self, store, repository, url, host):
        self.store, self.repository, self.url = store, repository, url
        self.plant, self.rules = Plant(), QUICK | {"live_interval": 0.01}
        name = url.split("/")[2]
        self.settings = {"hosts": {name: host}, "pull_requests": {"repositories": [url]}}
        self.pack, self.others = git.load(self.settings), {}

    @property
    def runtime(self):
        """A new one each time, as after a restart."""
        runtime = self.plant.runtime(self.store, verify=self.rules)
        actions = self.others | {action.name: action for action in self.pack.actions}
        packs = [*runtime.packs, self.pack]
        return replace(runtime, packs=packs, reads_changes=True, remedies=Remedies(runtime.remedies.settings, actions))

    async def dispose(self, caller=None, **diagnosis):
        runtime = self.runtime
        report = await investigated(runtime)
        report = report.model_copy(update={"diagnosis": report.diagnosis.model_copy(update=diagnosis)})
        with self.store.database.writing() as db:
            update_case(db, report.case, terms=CaseOptions(caller=caller).model_dump(mode="json"))
        return await fixes.dispose(runtime.resume(report.case), report)

    def call(self, action, **parameters):
        about = {"component": "inlet", "namespace": "plant", "repository": self.url}
        return ActionCall(name=f"git.{action}", parameters=about | parameters)

    async def propose(self, action, **parameters):
        report = await self.dispose(action=self.call(action, **parameters))
        assert report.proposal, report.escalation
        return report.proposal

    async def refusal(self, action, **parameters):
        report = await self.dispose(action=self.call(action, **parameters))
        assert report.proposal is None
        return report.escalation.reasons[0]

    async def approve(self, proposal):
        await decisions.decide(self.runtime, proposal.token, ADA, approve=True)
        return await fixes.execute(self.runtime, proposal.id)

    async def look(self, proposal, max_wait=0):
        """Does what `rootcall verify --wait` does, and returns the entry."""
        await fixes.verify(self.runtime, proposal.id, max_wait=max_wait)
        assert not await outbox.flush(self.runtime, proposal.case)
        return decisions.find(self.store, proposal.token)

    def deploy(self, commit, component="inlet", repository=None):
        about = {"component": component, "namespace": "plant", "commit": commit, "repository": repository}
        self.store.changes.add([ChangeRecord(time=time.time(), kind="deploy", **about)], "ci")


@pytest.fixture
async def bench_on(stack, serve, request):
    """Makes a bench on a kind of host. Gitea is real."""
    store, benches = stack.enter_context(closing(open_store())), []

    def make(kind):
        if kind == "gitea":
            gitea = request.getfixturevalue("gitea")
            repository = gitea.new_repository()
            url, api, tokens = repository.url, f"{gitea.url}/api/v1", (gitea.read_token, gitea.write_token)
        else:
            repository = {"github": FakeGitHub, "gitlab": FakeGitLab}[kind]()
            api, tokens = serve(repository.answer).url, (READ_TOKEN, WRITE_TOKEN)
            url = f"{api}/{NAME}"
        benches.append(
            Bench(store, repository, url, {"kind": kind, "url": api, "token": tokens[0], "write_token": tokens[1]})
        )
        return benches[-1]

    yield make
    for bench in benches:
        await bench.pack.close()
        assert not getattr(bench.repository, "problems", None)


@pytest.fixture
def bench(bench_on):
    """For what does not depend on the host."""
    return bench_on("gitlab")


@pytest.fixture(params=[pytest.param("github", marks=pytest.mark.servers), "gitlab"])
def on_a_fake(request, bench_on):
    return bench_on(request.param)
