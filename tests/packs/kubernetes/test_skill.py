"""Against a real control plane. Only the status of pods is made up."""

import pytest

import rootcall
from lab.manifests import deployment, inside
from lab.servers import wait_for
from rootcall.app.wiring import Options, open_runtime
from rootcall.packs.kubernetes import skill
from tests.support.watching import Process, Time

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("kubernetes")]

GENERAL = {"nodeSelector": {"pool": "general"}}


def packs(plane, namespace):
    return {"kubernetes": {"kubeconfig": str(plane.kubeconfig), "namespaces": [namespace]}}


def rolled_out(plane, namespace, replicas):
    def done():
        plane.start_pods(namespace)
        (one,) = plane.items(namespace, "deployments", "apis/apps/v1")
        counts = {one["status"].get(key) for key in ("replicas", "readyReplicas", "updatedReplicas")}
        return counts == {replicas} and one["status"]["observedGeneration"] == one["metadata"]["generation"]

    wait_for(done, "the rollout", 150)


def test_a_workload_short_of_pods_is_named_with_its_cause_once_its_grace_is_over(plane, monkeypatch):
    plane.apply(*inside("watched", [deployment("kiosk", 1, GENERAL)]))
    rolled_out(plane, "watched", 1)
    plane.apply(*inside("watched", [deployment("tickets", 2, {"nodeSelector": {"pool": "none"}})]))
    wait_for(lambda: "Unschedulable" in str(plane.items("watched", "pods")), "the scheduler", 150)

    def about_workloads():
        found = rootcall.watch_once("kubernetes", config={"packs": packs(plane, "watched")}).notifications
        return [one for one in found if one.subject.kind != "Node"]

    assert about_workloads() == []
    monkeypatch.setattr(skill, "GRACE", -5)
    (told,) = about_workloads()
    assert (told.severity, told.subject.namespace, told.subject.name) == ("critical", "watched", "tickets")
    assert "unready_pods of watched/tickets is 2 (100% of 2)" in told.observation
    assert "pool=none" in told.observation


@pytest.mark.anyio
async def test_a_schedule_fires_on_a_finished_rollout_and_not_on_scaling(plane):
    plane.apply(*inside("rolling", [deployment("kiosk", 1, GENERAL)]))
    async with open_runtime(Options(packs=packs(plane, "rolling"))) as runtime:
        process, counts = Process(runtime, Time(), config={"schedules": {"after": {"rollout": "rolling/kiosk"}}}), []
        for replicas, colour in ((1, None), (2, None), (2, {"COLOUR": "red"})):
            plane.apply(*inside("rolling", [deployment("kiosk", replicas, GENERAL, colour)]))
            if colour:
                await process.run(1)
                counts.append(len(process.cases))
            rolled_out(plane, "rolling", replicas)
            await process.run(1)
            counts.append(len(process.cases))
        assert counts == [0, 0, 0, 1]
        assert process.cases[0].signal.annotations["why"] == "Deployment kiosk has finished rolling out revision 2"
