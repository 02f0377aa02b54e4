"""Rollbacks on a real kubelet and containerd. These may skip in CI, where the machine cannot run a node."""

from contextlib import closing

import pytest

import rootcall
from lab import node
from lab.campaign.running import VERIFY
from lab.manifests import deployment, inside
from lab.servers import MissingServerError, program, wait_for
from lab.site import PATIENCE
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases import fixes
from rootcall.remedy import decisions
from tests.support.valve import ADA

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("remedy"), pytest.mark.anyio]

PANIC = "echo 'panic: index out of range'; exit 2"


@pytest.fixture(scope="module")
def plane(lab):
    try:
        for name in node.PROGRAMS:
            program(name)
        real = node.Node(lab.plane)
    except (MissingServerError, node.UnfitMachineError) as error:
        pytest.skip(str(error))
    with closing(real):
        yield lab.plane
        lab.plane.delete(f"/api/v1/nodes/{node.NAME}")


def release(plane, namespace, script, shared=None):
    """Rolls out a shell script, which is ready once it has made /up. The folder `shared` is its /shared."""
    pod = {"nodeName": node.NAME, "hostNetwork": True, "terminationGracePeriodSeconds": 0}
    probe = {"exec": {"command": ["test", "-e", "/up"]}, "periodSeconds": 1}
    options = {"image": node.IMAGE, "imagePullPolicy": "Never", "ports": [], "readinessProbe": probe}
    if shared:
        pod["volumes"] = [{"name": "shared", "hostPath": {"path": str(shared)}}]
        options["volumeMounts"] = [{"name": "shared", "mountPath": "/shared"}]
    till = deployment("till", pod=pod, command=["sh", "-c", script], **options)
    if shared:
        till["spec"]["strategy"] = {"type": "Recreate"}  # so that no earlier pod is left to serve
    plane.apply(*inside(namespace, [till]))


def await_crash(plane, namespace):
    def crashed():
        statuses = (one for pod in plane.items(namespace, "pods") for one in pod["status"].get("containerStatuses", ()))
        return any(status["restartCount"] for status in statuses)

    wait_for(crashed, "a crash", PATIENCE)


def config_of(plane, **verify):
    return {"packs": {"kubernetes": {"kubeconfig": str(plane.kubeconfig)}}, "remedy": {"verify": VERIFY | verify}}


async def approved(proposal, config):
    """What the action said, and the case's report after the verdict."""
    async with open_runtime(Options(config=config)) as runtime:
        await decisions.decide(runtime, proposal.token, ADA, approve=True)
        result = (await fixes.execute(runtime, proposal.id)).result
        verdict = await fixes.verify(runtime, proposal.id)
        return result, verdict, runtime.store.case(proposal.case).report


async def test_a_crashing_release_is_rolled_back(plane):
    release(plane, "real", "touch /up; exec sleep 9999")
    plane.kubectl("-n=real", "rollout", "status", "deployment/till")
    release(plane, "real", PANIC)
    await_crash(plane, "real")
    proposal = (await rootcall.investigate_async(config=config_of(plane), namespace="real")).proposal
    result, verdict, _ = await approved(proposal, config_of(plane))
    assert (result, verdict.outcome) == ("Rolled Deployment till back to revision 1.", "recovered")


@pytest.mark.soak
async def test_a_rollback_that_does_not_help_is_undone(plane, tmp_path):
    """The second release migrates the data half way and crashes, and the first cannot read what it left."""
    (shared := tmp_path / "shared").mkdir()
    serve = "echo {} >/shared/serving; touch /up; exec sleep 9999"
    first = f"[ ! -e /shared/migrated ] || {{ echo 'FATAL: unknown schema'; exit 1; }}; {serve.format(1)}"
    second = f"touch /shared/migrated; [ -e /shared/repaired ] || {{ {PANIC}; }}; {serve.format(2)}"
    release(plane, "migrating", first, shared)
    plane.kubectl("-n=migrating", "rollout", "status", "deployment/till")
    release(plane, "migrating", second, shared)
    await_crash(plane, "migrating")

    rollback = (await rootcall.investigate_async(config=config_of(plane), namespace="migrating")).proposal
    result, verdict, report = await approved(rollback, config_of(plane, timeout=15))
    assert (result, verdict.outcome) == ("Rolled Deployment till back to revision 1.", "not_recovered")
    assert "unknown schema" in plane.kubectl("-n=migrating", "logs", "deployment/till")
    assert (report.disposition, report.proposal.action) == ("escalated", "k8s.rollout_undo")

    (shared / "repaired").touch()
    result, _, _ = await approved(report.proposal, config_of(plane))
    assert result == "Rolled Deployment till back to revision 2."
    plane.kubectl("-n=migrating", "rollout", "status", "deployment/till")
    assert (shared / "serving").read_text() == "2\n"
