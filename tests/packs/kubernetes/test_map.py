"""What the pack tells triage of a cluster: its things, their names and relations, and which fault explains which."""

import json

import pytest

import rootcall
from lab.manifests import claim, deployment, ingress, inside, manifest, mounting, service
from tests.packs.kubernetes.recorded import (
    DAYS,
    ago,
    crashing,
    database,
    investigated,
    node,
    run,
    telemetry_of,
    verdict,
    waiting,
)
from tests.packs.kubernetes.test_access import config_of, listing

pytestmark = pytest.mark.slow


def test_pods_on_a_silent_node_are_its_symptoms():
    pods = [one for name in ("api", "web") for one in run(deployment(name), crashing(), on="n3")]
    report = investigated([*pods, node("n3", "Unknown", "Kubelet stopped posting node status.")])
    assert verdict(report) == ("cause_found", "n3", "kubelet_down")
    assert "It reaches api and web" in report.diagnosis.summary


def test_callers_that_crash_for_want_of_a_dependency_collapse_into_it():
    web = run(deployment("web", env={"API_URL": "http://api"}), crashing())
    api = run(deployment("api", env={"DB_HOST": "ledger-db"}), crashing())
    objects = [*web, *api, service("api"), *database(status=crashing(137, "OOMKilled"))]
    report = investigated(objects, {"api": ["postgres: connection refused"], "web": ["GET api: connection refused"]})
    assert verdict(report) == ("cause_found", "ledger-db", "out_of_memory")
    assert "It reaches api and web" in report.diagnosis.summary


def test_workloads_that_crash_for_want_of_each_other_are_still_reported():
    pair = [run(deployment(one, env={"PEER_URL": f"http://{other}"}), crashing()) for one, other in ("ab", "ba")]
    assert verdict(investigated([*pair[0], *pair[1], service("a"), service("b")]))[::2] == ("cause_found", "crash")


def test_a_read_only_database_is_found_in_the_logs_of_its_healthy_clients():
    objects = [*run(deployment("api", env={"DB_HOST": "ledger-db"})), *database("audit-db"), *database()]
    report = investigated(objects, {"api": ["ERROR: cannot execute INSERT in a read-only transaction"] * 4})
    assert verdict(report) == ("cause_found", "ledger-db", "read_only_database")


def test_sound_services_that_fail_from_one_node_point_at_its_proxy():
    services = [service(name) for name in ("api", "stock")]
    for number, one in enumerate(services):
        one["spec"]["clusterIP"] = f"10.96.0.{number}"
    objects = [*run(deployment("web"), on="n2"), *run(deployment("api")), *run(deployment("stock")), *services]
    log = [f"dial tcp 10.96.0.{number}:80: i/o timeout" for number in (0, 1)] * 3
    assert verdict(investigated(objects, {"web": log})) == ("cause_found", "n2", "service_proxy_down")


def test_unrelated_faults_are_all_reported_and_do_not_cast_doubt_on_each_other():
    report = investigated([one for name in "abc" for one in run(deployment(name), crashing(137, "OOMKilled"))])
    assert report.diagnosis.outcome == "cause_found"
    assert {suspect.component for suspect in report.suspects if suspect.cause == "out_of_memory"} == {"a", "b", "c"}
    assert [(fault.component, fault.confidence > 0.8) for fault in report.diagnosis.faults] == [
        (name, True) for name in "abc"
    ]


def test_todays_fault_comes_before_one_that_has_lasted_for_days():
    chronic = run(deployment("attic"), waiting("ImagePullBackOff", "manifest unknown"), age=DAYS)
    report = investigated([*chronic, *run(deployment("web"), crashing(137, "OOMKilled"))])
    assert [fault.component for fault in report.diagnosis.faults] == ["web", "attic"]


def test_a_fault_that_the_alerting_service_does_not_depend_on_is_unrelated():
    web = run(deployment("web", env={"PAY_URL": "https://pay.example.com"}))
    alert = {"alerts": [{"status": "firing", "labels": {"alertname": "Errors", "service": "web"}, "startsAt": ago(60)}]}
    report = investigated([*web, *run(deployment("batch"), crashing(137, "OOMKilled"))], alert=alert)
    assert verdict(report) == ("inconclusive", None, None)
    assert report.diagnosis.summary.startswith("Nothing in the state of web accounts for the alert.")
    assert [fault.component for fault in report.diagnosis.unrelated] == ["batch"]


def test_names_that_do_not_resolve_collapse_into_the_clusters_dns():
    dns = [*run(deployment("coredns"), crashing(137, "OOMKilled")), service("kube-dns", {"app": "coredns"})]
    report = investigated([*run(deployment("api"), crashing()), *inside("kube-system", dns)], {"api": ["no such host"]})
    assert verdict(report) == ("cause_found", "coredns", "out_of_memory")
    assert "It reaches api" in report.diagnosis.summary


def storefront():
    door = ingress("door", {"/": ("web-http", 80)})
    door["spec"]["rules"][0]["host"] = "shop.example.test"
    target = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}}
    return [
        *run(deployment("web", env={"API_URL": "http://api"}, pod=mounting("uploads"))),
        service("web-http", {"app": "web"}),
        manifest("HorizontalPodAutoscaler", "elastic", spec=target),
        claim("uploads") | {"status": {"phase": "Bound", "capacity": {"storage": "1Gi"}}},
        door,
        *run(deployment("api"), crashing(137, "OOMKilled")),
        service("api"),
        *run(deployment("bystander"), waiting("ImagePullBackOff", "manifest unknown")),
    ]


@pytest.mark.parametrize(
    "name", ["web", "web-http", "web-http.shop", "web-5d8f7b9c6d-x2k4q", "elastic", "shop.example.test"]
)
def test_a_workload_is_found_by_any_of_its_names_and_followed_to_what_it_calls(name):
    report = investigated(storefront(), question=f"Why is {name} failing?")
    assert [fault.component for fault in report.diagnosis.faults] == ["api"]
    assert [fault.component for fault in report.diagnosis.unrelated] == ["bystander"]


def test_a_call_that_only_a_log_shows_is_followed():
    objects = [*run(deployment("api")), *database(status=crashing(137, "OOMKilled"))]
    report = investigated(objects, {"api": ["ledger-db:5432 - no response"]}, question="Why is api slow?")
    assert verdict(report) == ("cause_found", "ledger-db", "out_of_memory")


def test_namesakes_in_two_namespaces_keep_their_own_faults_and_logs():
    staging = inside("staging", [*run(deployment("api"), crashing(137, "OOMKilled")), service("api")])
    objects = [
        *run(deployment("web", env={"API_URL": "http://api"}), crashing()),
        *run(deployment("api")),
        service("api"),
    ]
    report = investigated([*objects, *staging])
    assert {(fault.subjects[0].namespace, fault.component) for fault in report.diagnosis.faults} == {
        ("staging", "api"),
        ("shop", "web"),
    }


@pytest.mark.parametrize(
    ("cluster", "blamed"), [({}, None), ({"cluster": "prod"}, None), ({"cluster": "staging"}, "staging")]
)
def test_a_broken_namesake_in_another_cluster_is_not_blamed(serve, tmp_path, cluster, blamed):
    clusters = {}
    for name, status in (("prod", None), ("staging", crashing(137, "OOMKilled"))):
        objects = inside("shop", [node("n1"), *run(deployment("api"), status), service("api")])
        server = serve(
            lambda request, objects=objects: (200, b"up") if "/log?" in request.path else listing(request, objects)
        )
        (tmp_path / name).write_text(json.dumps(config_of(server.url)))
        clusters[name] = {"kubeconfig": str(tmp_path / name)}
    labels = {"alertname": "Errors", "service": "api", "namespace": "shop"} | cluster
    alert = {"alerts": [{"status": "firing", "labels": labels}]}
    report = rootcall.investigate(alert=alert, config={"packs": {"kubernetes": {"clusters": clusters}}})
    assert [fault.subjects[0].cluster for fault in report.diagnosis.faults] == ([blamed] if blamed else [])
    assert report.diagnosis.outcome == ("cause_found" if blamed else "inconclusive")


def test_a_scheduler_that_has_just_placed_a_pod_is_clear():
    objects = run(deployment("api"), age=200)
    objects[2]["status"]["conditions"] = [{"type": "PodScheduled", "status": "True"}]
    alert = {"alerts": [{"status": "firing", "labels": {"alertname": "KubeSchedulerDown"}, "startsAt": ago(60)}]}
    report = investigated(objects, alert=alert)
    (finding,) = telemetry_of(report).findings
    assert (finding.subject.name, finding.role) == ("kube-scheduler", "clear")
    assert "placed api-5d8f7b9c6d-x2k4q 3m20s ago" in finding.observation.text
    assert report.diagnosis.outcome != "cause_found"


def test_a_bundles_log_lines_are_handed_to_triage_once():
    report = investigated(run(deployment("api"), crashing()), {"api": ["panic: nil map"]})
    assert len(telemetry_of(report).logs) == 1
