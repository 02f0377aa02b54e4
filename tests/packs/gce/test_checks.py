import pytest

from tests.support.gce import AGENT, BOOT, LINK, PANIC, ZONE
from tests.support.systems import blamed, said

pytestmark = pytest.mark.slow

NO_ROOT = "[    1.2] Kernel panic - not syncing: VFS: Unable to mount root fs on unknown-block(0,0)\r\n"


def cure(report):
    action = report.diagnosis.action
    return action and (action.name, action.parameters)


def test_a_project_with_only_ordinary_oddities_is_healthy(compute, gce):
    compute.group("web", "HEALTHY", "HEALTHY")
    compute.group("spare")
    compute.instance("mended", console=BOOT + PANIC + BOOT)
    compute.operation("stop", compute.instance("laptop", status="TERMINATED")["selfLink"])
    report = gce.investigate()
    assert (report.diagnosis.outcome, cure(report)) == ("no_incident", None)


def test_a_panicked_machine_is_to_be_reset_whatever_else_was_changed(compute, gce):
    compute.operation("setInstanceTemplate", compute.group("web", "HEALTHY", "HEALTHY")["selfLink"])
    compute.instance("billing", console=BOOT + PANIC)
    report = gce.investigate()
    assert blamed(report) == ("billing", "kernel_hang")
    assert "Fatal exception in interrupt" in said(report)
    assert cure(report) == ("gce.instance_reset", {"instance": "billing", "zone": ZONE})


def test_a_machine_that_cannot_boot_is_not_to_be_reset(compute, gce):
    compute.instance("billing", console=BOOT + NO_ROOT)
    report = gce.investigate()
    assert (blamed(report), cure(report)) == (("billing", "boot_failure"), None)


def test_one_unhealthy_instance_among_healthy_ones_is_to_be_rebuilt(compute, gce):
    compute.group("web", "HEALTHY", "UNHEALTHY", "HEALTHY", location="europe-west1")
    report = gce.investigate("web is slow")
    assert blamed(report) == ("web-0002", "unhealthy_instance")
    assert cure(report) == (
        "mig.recreate_instance",
        {"group": "web", "location": "europe-west1", "instance": "web-0002"},
    )


@pytest.mark.parametrize(
    "twist",
    [
        lambda group, member: member.update(currentAction="RECREATING"),
        lambda group, member: group.update(instanceTemplate=f"{LINK}/global/instanceTemplates/untried"),
        lambda group, member: group["status"].update(stateful={"hasStatefulConfig": True}),
    ],
    ids=["the group repairs it", "the template is untried", "it holds state"],
)
def test_an_unhealthy_instance_is_not_always_to_be_rebuilt(compute, gce, twist):
    twist(compute.group("web", "HEALTHY", "TIMEOUT", "HEALTHY"), compute.members["web"][1])
    report = gce.investigate()
    assert (blamed(report), cure(report)) == (("web-0002", "unhealthy_instance"), None)


def test_a_group_that_fails_as_a_whole_is_blamed_with_its_change_and_no_cure(compute, gce):
    group = compute.group("web", "UNHEALTHY", "UNHEALTHY", "HEALTHY")
    compute.operation("compute.instanceGroupManagers.setInstanceTemplate", group["selfLink"])
    compute.consoles["web-0001"] += "google_metadata_script_runner: startup-script exit status 1\r\n"
    report = gce.investigate()
    assert (blamed(report), cure(report)) == (("web", "unhealthy_group"), None)
    assert "startup-script exit status 1" in said(report)
    assert [one.observation.text for one in report.changes] == ["dana@shop.example ran setInstanceTemplate on web"]
    assert (report.changes[0].kind, report.changes[0].author) == ("deploy", "dana@shop.example")


def test_a_group_that_is_refused_instances_names_the_quota(compute, gce):
    compute.group("web", "HEALTHY", None)
    error = {"code": "QUOTA_EXCEEDED", "message": "Quota 'CPUS' exceeded. Limit: 24.0 in region europe-west1."}
    compute.members["web"][1] |= {"currentAction": "CREATING", "lastAttempt": {"errors": {"errors": [error]}}}
    report = gce.investigate()
    assert (blamed(report), cure(report)) == (("web", "capacity"), None)
    assert "1 of 2 instances serving" in said(report)
    assert "Quota 'CPUS' exceeded" in said(report)


def test_an_autoscaler_at_its_maximum_is_reported(compute, gce):
    capped = {"autoscalingPolicy": {"maxNumReplicas": 2}, "statusDetails": [{"type": "CAPPED_AT_MAX_NUM_REPLICAS"}]}
    compute.group("web", "HEALTHY", "HEALTHY", autoscaler=capped)
    assert blamed(gce.investigate()) == ("web", "capacity")


def test_an_emptied_group_gets_back_as_many_instances_as_it_deleted(compute, gce):
    compute.operation("compute.instanceGroupManagers.resize", compute.group("web")["selfLink"], ago=300)
    for name, ago in (("web-a1b2", 290), ("web-c3d4", 290), ("web-e5f6", 280), ("web-old1", 900), ("web-api-x", 280)):
        compute.operation("delete", f"{LINK}/zones/{ZONE}/instances/{name}", user=AGENT, ago=ago)
    assert gce.investigate().diagnosis.outcome == "no_incident"
    report = gce.investigate("web is down")
    assert blamed(report) == ("web", "scaled_to_zero")
    assert cure(report) == ("mig.resize", {"group": "web", "location": ZONE, "size": 3})


def test_an_alert_finds_its_machine_by_address_and_says_who_stopped_it(compute, gce):
    compute.operation("stop", compute.instance("billing", status="TERMINATED")["selfLink"])
    labels = {"alertname": "InstanceDown", "job": "node", "instance": "billing.c.shop-prod.internal:9100"}
    report = gce.investigate(alert={"alerts": [{"labels": labels, "status": "firing"}]})
    assert blamed(report) == ("billing", "instance_stopped")
    assert "It was stopped by dana@shop.example" in said(report)


def test_a_lost_host_is_trouble_unasked(compute, gce):
    lost = compute.instance("billing", status="TERMINATED")
    compute.operation("compute.instances.hostError", lost["selfLink"], user="system")
    assert "It lost its host" in said(gce.investigate())


def test_an_unreachable_zone_or_a_refused_token_is_never_health(compute, gce):
    compute.instance("billing")
    refused = gce.but(token="token-that-expired").investigate()
    compute.unreachable = ["zones/us-east1-c"]
    for report, gap in ((refused, "401"), (gce.investigate(), "us-east1-c")):
        assert report.diagnosis.outcome == "inconclusive"
        assert gap in report.diagnosis.blind_spots[0]


def test_the_other_zones_are_still_read_while_one_is_unreachable(compute, gce):
    compute.instance("billing", console=BOOT + PANIC)
    compute.unreachable = ["zones/us-east1-c"]
    assert blamed(gce.investigate()) == ("billing", "kernel_hang")


def test_requests_do_not_grow_with_the_project_and_what_is_asked_about_is_read(compute, gce):
    for number in range(600):
        compute.instance(f"vm{number}", console=BOOT + PANIC * (number == 599))
    report = gce.investigate("vm599 does not answer")
    assert blamed(report) == ("vm599", "kernel_hang")
    assert len(compute.requests) == 4 + 10 + 2  # pages, consoles, and the plan of the reset
    assert "Consoles were read for 10 of the 600" in report.diagnosis.blind_spots[0]
