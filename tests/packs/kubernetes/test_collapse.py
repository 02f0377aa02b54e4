from lab.manifests import deployment, inside, service
from tests.packs.kubernetes.recorded import DAYS, ago, crashing, database, investigated, node, run, verdict, waiting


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
    assert [text.partition(",")[0] for text in report.diagnosis.hypotheses] == ["b is broken too", "c is broken too"]


def test_todays_fault_comes_before_one_that_has_lasted_for_days():
    chronic = run(deployment("attic"), waiting("ImagePullBackOff", "manifest unknown"), age=DAYS)
    report = investigated([*chronic, *run(deployment("web"), crashing(137, "OOMKilled"))])
    assert [suspect.component for suspect in report.suspects] == ["web", "attic"]


def test_a_fault_that_the_alerting_service_does_not_depend_on_is_ruled_out():
    web = run(deployment("web", env={"PAY_URL": "https://pay.example.com"}))
    alert = {"alerts": [{"status": "firing", "labels": {"alertname": "Errors", "service": "web"}, "startsAt": ago(60)}]}
    report = investigated([*web, *run(deployment("batch"), crashing(137, "OOMKilled"))], alert=alert)
    assert verdict(report) == ("inconclusive", None, None)
    assert report.diagnosis.summary.endswith("accounts for the alert.")
    assert any("web is not known to depend on batch" in reason for reason in report.diagnosis.ruled_out)


def test_names_that_do_not_resolve_collapse_into_the_clusters_dns():
    dns = [*run(deployment("coredns"), crashing(137, "OOMKilled")), service("kube-dns", {"app": "coredns"})]
    report = investigated([*run(deployment("api"), crashing()), *inside("kube-system", dns)], {"api": ["no such host"]})
    assert verdict(report) == ("cause_found", "coredns", "out_of_memory")
    assert "It reaches api" in report.diagnosis.summary
