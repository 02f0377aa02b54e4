import pytest

from rootcall.plugin import BackendError, InputError, ManagedError, RefusedError
from tests.support.gce import AGENT, BOOT, LINK, PANIC, READER, REGION, WRITER, ZONE


def test_a_reset_counts_only_once_a_new_boot_has_finished(compute, gce):
    compute.instance("billing", console=BOOT + PANIC)
    step = gce.order("gce.instance_reset", instance="billing", zone=ZONE)
    assert (step("took_effect"), step("sample").good, compute.writes) == (False, False, [])
    step("execute")
    assert (step("took_effect"), step("sample").good) == (True, False)
    compute.settle()
    assert step("sample").good
    compute.consoles["billing"] += PANIC
    assert step("sample").good is False


def test_only_the_change_itself_uses_the_actions_credentials(compute, gce):
    compute.instance("billing", console=BOOT + PANIC)
    gce.order("gce.instance_reset", instance="billing", zone=ZONE)("execute")
    tokens = {one in compute.writes: one.headers["Authorization"] for one in compute.requests}
    assert tokens == {False: f"Bearer {READER}", True: f"Bearer {WRITER}"}
    with pytest.raises(RefusedError, match=r"403.*give packs\.gce\.actions"):
        gce.but(actions=None).order("gce.instance_reset", instance="billing", zone=ZONE)("execute")


def test_a_machine_that_came_back_by_itself_no_longer_matches_its_plan(compute, gce):
    compute.instance("billing", console=BOOT + PANIC)
    before = gce.order("gce.instance_reset", instance="billing", zone=ZONE).plan
    compute.consoles["billing"] += BOOT
    assert gce.order("gce.instance_reset", instance="billing", zone=ZONE).plan.pinned != before.pinned


@pytest.mark.parametrize("location", [ZONE, REGION])
def test_a_rebuilt_instance_counts_only_once_it_is_healthy(compute, gce, location):
    compute.group("web", "HEALTHY", "UNHEALTHY", location=location)
    step = gce.order("mig.recreate_instance", group="web", location=location, instance="web-0002")
    step("execute")
    assert (step("took_effect"), step("sample").text) == (True, "web-0002 is RECREATING and UNHEALTHY.")
    compute.settle()
    assert step("sample").good


def test_a_resize_has_an_undo_and_counts_only_once_every_instance_serves(compute, gce):
    group = compute.group("web", "HEALTHY", location=REGION)
    step = gce.order("mig.resize", group="web", location=REGION, size=4)
    assert (step.plan.blast_radius, step.plan.undo.parameters["size"]) == (3, 1)
    step("execute")
    assert (step("took_effect"), step("sample").good) == (True, False)
    compute.settle()
    assert step("sample").good
    group["targetSize"] = 1
    assert step("took_effect") is False


def test_a_size_that_something_else_sets_is_to_be_changed_there(compute, gce):
    compute.group("web", None, autoscaler={"autoscalingPolicy": {"mode": "ON", "maxNumReplicas": 3}})
    compute.group("api", None, autoscaler={"autoscalingPolicy": {"mode": "OFF"}})
    compute.group("gke-shop-pool-grp", None)
    with pytest.raises(ManagedError) as refusal:
        gce.order("mig.resize", group="web", location=ZONE, size=5)
    assert refusal.value.patch.endswith("--project shop-prod --min-num-replicas 5 --max-num-replicas 5")
    with pytest.raises(ManagedError, match="GKE"):
        gce.order("mig.resize", group="gke-shop-pool-grp", location=ZONE, size=5)
    assert gce.order("mig.resize", group="api", location=ZONE, size=5).plan.blast_radius == 4


@pytest.mark.parametrize(
    ("action", "parameters", "reason"),
    [
        ("gce.instance_reset", {"instance": "absent"}, "there is no instance absent"),
        ("gce.instance_reset", {"instance": "off"}, "is TERMINATED"),
        ("gce.instance_reset", {"instance": "broken"}, "fails to boot"),
        ("gce.instance_reset", {"instance": "busy-0001"}, "busy-0002 is VERIFYING"),
        ("mig.recreate_instance", {"group": "busy", "instance": "busy-0001"}, "at work already"),
        ("mig.recreate_instance", {"group": "web", "instance": "off"}, "not an instance of web"),
        ("mig.recreate_instance", {"group": "web", "instance": "web-0001"}, "the only instance of web that serves"),
        ("mig.resize", {"group": "web", "size": 2}, "size of 2 already"),
        ("mig.resize", {"group": "absent", "size": 2}, "there is no instance group"),
    ],
)
def test_a_precondition_that_fails_gives_its_reason(compute, gce, action, parameters, reason):
    compute.instance("off", status="TERMINATED")
    compute.instance("broken", console=BOOT + "You are in emergency mode.\r\n")
    compute.group("web", "HEALTHY", "UNHEALTHY")
    compute.group("busy", None, None)
    compute.members["busy"][1]["currentAction"] = "VERIFYING"
    with pytest.raises(RefusedError, match=reason):
        gce.order(action, **parameters, **{"location" if "group" in parameters else "zone": ZONE})


@pytest.mark.parametrize("size", [-1, "3", 2.5, True, 10**6])
def test_a_size_must_be_a_count(gce, size):
    with pytest.raises(InputError, match="size"):
        gce.order("mig.resize", group="web", location=ZONE, size=size)


def test_an_operation_that_fails_is_a_refusal(compute, gce):
    compute.instance("billing")
    compute.failure = {"code": "RESOURCE_NOT_READY", "message": "It is not ready"}
    step = gce.order("gce.instance_reset", instance="billing", zone=ZONE)
    with pytest.raises(RefusedError, match="RESOURCE_NOT_READY"):
        step("execute")
    assert step("took_effect") is False


def test_a_change_whose_answer_is_lost_is_found_out_and_not_sent_again(compute, gce, serve):
    compute.instance("billing")

    def lossy(request):
        answer = compute.answer(request)
        return (502, b"Bad Gateway") if request.method == "POST" else answer

    proxy = serve(lossy)
    step = gce.but(url=f"{proxy.url}/compute/v1").order("gce.instance_reset", instance="billing", zone=ZONE)
    with pytest.raises(BackendError, match="502"):
        step("execute")
    assert step("took_effect") is True
    assert [one.method for one in proxy.requests].count("POST") == 1


@pytest.mark.servers
@pytest.mark.parametrize("action", ["gce.instance_reset", "mig.recreate_instance", "mig.resize"])
def test_the_whole_loop_runs_with_no_model(compute, gce, serve, action):
    group = compute.group("web", *{"mig.resize": []}.get(action, ["HEALTHY", "UNHEALTHY", "HEALTHY"]))
    if action == "gce.instance_reset":
        compute.consoles["web-0002"] += PANIC
    compute.operation("resize", group["selfLink"], ago=30 if action == "mig.resize" else 10**6)
    compute.operation("delete", f"{LINK}/zones/{ZONE}/instances/web-a1b2", user=AGENT, ago=20)

    def prompt(request):
        compute.requests.append(request)
        answer = compute.answer(request)
        compute.settle()
        return answer

    gce = gce.but(url=f"{serve(prompt).url}/compute/v1")
    proposal = gce.investigate("web is failing").proposal
    assert (proposal.action, compute.writes) == (action, [])
    assert gce.approve(proposal).outcome == "recovered"
    assert len(compute.writes) == 1
