"""Faults that break one of a cluster's invariants, and the states that look like them and are harmless."""

import copy
import json
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.manifests import claim, deployment, ingress, inside, manifest, mounting, service, volume
from rootcall.core.diagnosis import CAUSES as BUILT_IN_CAUSES
from rootcall.packs.kubernetes.causes import CAUSES
from rootcall.packs.kubernetes.kinds import RIGHTS
from tests.packs.kubernetes.recorded import (
    DAYS,
    HEALTHY,
    ago,
    crashing,
    database,
    event,
    investigated,
    pod_name,
    run,
    said,
    telemetry_of,
    verdict,
    waiting,
)
from tests.packs.kubernetes.test_checks import HTTP, UNREADY, _places, calling, policy, probed, pulling

pytestmark = pytest.mark.slow

RUNNING = {"ready": False, "restartCount": 0, "state": {"running": {"startedAt": ago(500)}}}
UNRESOLVED = ["dial tcp: lookup orders on 10.96.0.10:53: no such host"] * 3
DENIED = (
    'leases.coordination.k8s.io is forbidden: User "system:serviceaccount:shop:runner" cannot update resource '
    '"leases" in API group "coordination.k8s.io" in the namespace "shop"'
)
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Case(NamedTuple):
    objects: list
    logs: dict | None = None
    none_of: tuple = ("Service", *RIGHTS)
    question: str | None = None


def changed(objects, place, **parts):
    """The objects, with each part laid over that part of the one at `place`."""
    objects = copy.deepcopy(objects)
    for name, fields in parts.items():
        objects[place][name] = objects[place].get(name, {}) | fields
    return objects


def initialising(command, status=RUNNING):
    api = deployment("api", pod={"initContainers": [{"name": "prepare", "command": ["sh", "-c", command]}]})
    return changed(
        run(api, waiting("PodInitializing")), 2, status={"initContainerStatuses": [{"name": "prepare"} | status]}
    )


def batch(ended, running):
    spec = {"restartPolicy": "Never", "nodeName": "n1", "containers": [{"name": "export"}, {"name": "log-agent"}]}
    done = {"name": ended, "state": {"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": ago(400)}}}
    status = {"phase": "Running", "containerStatuses": [done, RUNNING | {"name": running, "ready": True}]}
    owned = {"ownerReferences": [{"kind": "Job", "name": "export"}], "creationTimestamp": ago(500)}
    return [
        manifest("Job", "export", spec={"template": {"spec": spec}}),
        manifest("Pod", "export-x2k4q", owned, spec=spec, status=status),
    ]


def cron(age=600, **spec):
    made = {"creationTimestamp": ago(age)}
    return [*run(deployment("api")), manifest("CronJob", "report", made, spec={"schedule": "*/5 * * * *"} | spec)]


def terminating(seconds, **metadata):
    return changed(run(deployment("api"), UNREADY), 2, metadata={"deletionTimestamp": ago(seconds)} | metadata)


def bound(verbs, resources=("leases",), group="coordination.k8s.io", role="chores"):
    rules = [{"verbs": verbs, "resources": list(resources), "apiGroups": [group]}]
    subjects = [{"kind": "ServiceAccount", "name": "runner"}]
    return [
        manifest("ServiceAccount", "runner"),
        manifest("Role", "chores", rules=rules),
        manifest("RoleBinding", "runner-chores", subjects=subjects, roleRef={"kind": "Role", "name": role}),
    ]


RUNNER = run(deployment("api", pod={"serviceAccountName": "runner"}))
HELD = manifest("ConfigMap", "lock", {"deletionTimestamp": ago(600), "finalizers": ["example.test/sweep"]})


def resolving(**pod):
    return [
        *run(deployment("web", env={"ORDERS_URL": "http://orders"}, pod=pod)),
        *run(deployment("orders")),
        service("orders"),
    ]


def corefile(rule, age=300):
    text = f".:53 {{\n  errors\n  {rule}\n  kubernetes cluster.local\n  forward . /etc/resolv.conf\n}}\n"
    config = manifest("ConfigMap", "coredns", {"creationTimestamp": ago(age)}, data={"Corefile": text})
    return [*resolving(), *inside("kube-system", [config])]


def unplaced(message, *others, **pod):
    api = deployment("api", pod=pod, ports=[{"containerPort": 8080, "hostPort": 9100}])
    return [
        *run(api, on=None),
        event("api", "FailedScheduling", f"0/2 nodes are available: 2 node(s) {message}."),
        *others,
    ]


def refused(message, *others):
    failed = event("api-5d8f7b9c6d", "FailedCreate", f"Error creating: {message}", kind="ReplicaSet")
    return [*run(deployment("api"))[:2], *run(deployment("web")), failed, *others]


def door(status=None, **spec):
    return [
        *run(deployment("api")),
        service("api"),
        *changed([ingress("door", {"/": ("api", 80)})], 0, spec=spec, status=status or {}),
    ]


def with_sidecar(probe):
    objects = copy.deepcopy(run(deployment("api")))
    proxy = {"name": "mesh", "ports": [{"containerPort": 15090}], "readinessProbe": probe}
    objects[2]["spec"] = objects[2]["spec"] | {"containers": [*objects[2]["spec"]["containers"], proxy]}
    objects[2]["status"]["containerStatuses"].append(RUNNING | {"name": "mesh"})
    return [*objects, event("api", "Unhealthy", "Readiness probe failed: dial tcp 10.1.0.9:15021: connection refused")]


def twice(*values):
    api = deployment("api")
    api["spec"]["template"]["spec"]["containers"][0]["env"] = [
        {"name": "STOCK_HOST", "value": value} for value in values
    ]
    return [*run(api), *run(deployment("stock")), service("stock")]


def edited_since_start():
    edited = {"creationTimestamp": ago(DAYS), "managedFields": [{"manager": "kubectl-edit", "time": ago(200)}]}
    config = manifest("ConfigMap", "peers", edited, data={"BANK": "new.bank.example"})
    return [*run(deployment("api", envFrom=[{"configMapRef": {"name": "peers"}}])), config]


def sharing_labels():
    mailer = deployment("mailer", ports=[{"containerPort": 2525}])
    mailer["spec"]["template"]["metadata"]["labels"] = {"app": "orders"}
    return [*calling("http://orders"), service("orders"), *run(mailer)]


def standby(*callers):
    """An operator labels its one pod as the primary, and has a Service ready for replicas."""
    primary = changed(run(deployment("main-db")), 2, metadata={"labels": {"app": "main-db", "role": "primary"}})
    return [*primary, service("main-db-ro", {"app": "main-db", "role": "replica"}), *callers]


def refused_by_database(line):
    return Case([*run(deployment("api"), crashing()), *database()], {"api": [f"psycopg.OperationalError: {line}"]})


def repointed():
    applied = json.dumps(ingress("door", {"/buy": ("web", 80)}))
    edited = {
        "creationTimestamp": ago(200),
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": applied},
    }
    servers = [part for name in ("api", "web") for part in (*run(deployment(name)), service(name))]
    return [*servers, *changed([ingress("door", {"/buy": ("api", 80)})], 0, metadata=edited)]


def recovered(reason):
    ended = {"exitCode": 137, "reason": reason, "finishedAt": ago(7200)}
    return run(deployment("api"), {"ready": True, "restartCount": 1, "lastState": {"terminated": ended}}, age=DAYS)


def shrunk():
    small = {"name": "main", "resources": {"limits": {"memory": "16Mi"}}}
    pod = changed(run(deployment("api"), crashing(137, "OOMKilled")), 2, spec={"containers": [small]})
    return [*pod, manifest("MutatingWebhookConfiguration", "thrift")]


APART = {"podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": {"app": "api"}}, "topologyKey": "zone"}]}}
ON_N9 = {
    "required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "host", "operator": "In", "values": ["n9"]}]}]}
}
BOUND = claim("data", volumeName="disk") | {"status": {"phase": "Bound"}}
HOOK = {"name": "stamp.example.test", "clientConfig": {"service": {"namespace": "shop", "name": "stamper"}}}
WEBHOOK = manifest("ValidatingWebhookConfiguration", "stamps", webhooks=[HOOK])
NO_DNS = policy(podSelector={}, policyTypes=["Egress"], age=DAYS)
NXDOMAIN = "template ANY ANY orders.shop.svc.cluster.local {\n rcode NXDOMAIN\n }"

# The component, the cause, what the facts must mention, and the case.
FAULTS = {
    "an init container that never ends": (
        "api",
        "stuck_init_container",
        "prepare",
        Case(initialising("sleep infinity")),
    ),
    "an init container that waits for no Service": (
        "api",
        "stuck_init_container",
        "waiting on vault-gate, and there is no such Service",
        Case(initialising("until nc -z -w 2 vault-gate 80; do sleep 1; done")),
    ),
    "an init container that waits for a broken database": (
        "ledger-db",
        "out_of_memory",
        "OOMKilled",
        Case(
            [*initialising("wait.sh"), *database(status=crashing(137, "OOMKilled"))],
            {"api/prepare": ["waiting for ledger-db"]},
        ),
    ),
    "an init container that crashes": (
        "api",
        "permission_denied",
        "Init container prepare",
        Case(initialising("copy.sh", crashing()), {"api/prepare": ["cp: can't create '/etc/x': Permission denied"]}),
    ),
    "a sidecar that outlives its Job": (
        "export",
        "sidecar_blocks_job",
        "log-agent",
        Case(batch("export", "log-agent")),
    ),
    "a CronJob that was just suspended": ("report", "suspended", "suspend: true", Case(cron(suspend=True))),
    "a CronJob that misses its schedule": (
        "report",
        "missed_schedule",
        "too many missed",
        Case([*cron(), event("report", "TooManyMissedTimes", "too many missed start times", kind="CronJob")]),
    ),
    "a pod that cannot be killed": (
        "api",
        "stuck_deletion",
        f"Pod {pod_name('api')} has been Terminating for 40m",
        Case([*terminating(2400), event("api", "FailedKillPod", "error killing pod: deadline exceeded")]),
    ),
    "a pod held by a finalizer": (
        "api",
        "stuck_deletion",
        "example.test/hold",
        Case(terminating(900, finalizers=["example.test/hold"])),
    ),
    "a claim deleted while it is in use": (
        "data",
        "stuck_deletion",
        f"{pod_name('api')} still uses it",
        Case(
            [
                *run(deployment("api", pod=mounting("data"))),
                *changed([BOUND], 0, metadata={"deletionTimestamp": ago(900)}),
            ]
        ),
    ),
    "a role that lacks a verb": (
        "api",
        "missing_permission",
        "Role chores lacks the verb update",
        Case([*RUNNER, *bound(["get"])], {"api": [DENIED]}),
    ),
    "a binding to no role": (
        "api",
        "missing_permission",
        "Role choers, which does not exist",
        Case([*RUNNER, *bound(["*"], role="choers")], {"api": [DENIED]}),
    ),
    "a refusal when roles cannot be read": (
        "api",
        "missing_permission",
        "could not be read",
        Case(RUNNER, {"api": [DENIED]}, ()),
    ),
    "a controller that may not lift its finalizer": (
        "api",
        "missing_permission",
        "may not patch configmaps",
        Case([*RUNNER, HELD, *bound(["list"], ["configmaps"], "")], {"api": ["sweep failed: 403 Forbidden"]}),
    ),
    "an account that is asked about": (
        "runner",
        "missing_permission",
        "allows get on leases",
        Case(bound(["get"]), question="Why can't the service account runner delete pods?", none_of=("Pod", *RIGHTS)),
    ),
    "a pod with an outside resolver": (
        "web",
        "dns_failure",
        "asks 9.9.9.9",
        Case(resolving(dnsPolicy="None", dnsConfig={"nameservers": ["9.9.9.9"]}), {"web": UNRESOLVED}),
    ),
    "a pod on the host's network": (
        "web",
        "dns_failure",
        "hostNetwork",
        Case(resolving(hostNetwork=True), {"web": UNRESOLVED}),
    ),
    "a Corefile that denies a name": (
        "coredns",
        "wrong_dns_config",
        "NXDOMAIN for orders.shop",
        Case(corefile(NXDOMAIN), {"web": UNRESOLVED}),
    ),
    "a Corefile that denies every Service": (
        "coredns",
        "wrong_dns_config",
        "NXDOMAIN",
        Case(
            corefile('template IN A svc.cluster.local {\n match ".*\\.svc\\.cluster\\.local\\.?$"\n rcode NXDOMAIN\n }')
        ),
    ),
    "an old policy that blocks DNS, as a log shows": (
        "web",
        "network_policy_denial",
        "reach DNS",
        Case([*run(deployment("web")), NO_DNS, *run(deployment("orders")), service("orders")], {"web": UNRESOLVED}),
    ),
    "a policy that keeps calls inside the cluster": (
        "web",
        "network_policy_denial",
        "out to bank.example:443",
        Case(
            [
                *run(deployment("web")),
                policy(podSelector={}, policyTypes=["Egress"], egress=[{"to": [{"namespaceSelector": {}}]}]),
            ],
            {"web": ["dial tcp bank.example:443: i/o timeout"] * 3},
        ),
    ),
    "a policy that drops a call that only a log shows": (
        "orders",
        "network_policy_denial",
        "from web",
        Case([*calling(""), service("orders"), policy(age=DAYS)], {"web": ["dial tcp orders:80: i/o timeout"] * 3}),
    ),
    "a Service that was deleted": (
        "orders",
        "missing_service",
        "orders has no Service",
        Case(calling("http://orders"), {"web": UNRESOLVED}),
    ),
    "a deleted Service that only a log names": (
        "orders",
        "missing_service",
        "no such host",
        Case(calling(""), {"web": UNRESOLVED}),
    ),
    "an Ingress of a class that does not exist": (
        "door",
        "missing_class",
        "IngressClass edge",
        Case(door(ingressClassName="edge"), none_of=("IngressClass",)),
    ),
    "an Ingress of no class": (
        "door",
        "missing_class",
        "there is edge",
        Case([*door(), manifest("IngressClass", "edge")]),
    ),
    "a selector that takes in strangers": (
        "orders",
        "wrong_service_selector",
        "pods of mailer",
        Case(sharing_labels()),
    ),
    "a Service that stays on its node": (
        "orders",
        "wrong_traffic_policy",
        "no pod on n2",
        Case(
            changed(
                [*changed(calling("http://orders"), 2, spec={"nodeName": "n2"}), service("orders")],
                -1,
                spec={"internalTrafficPolicy": "Local"},
            )
        ),
    ),
    "a target port that only the server's log contradicts": (
        "api",
        "wrong_service_port",
        "serves 3000",
        Case([*run(deployment("api", ports=[])), service("api")], {"api": ["12:00:07 Listening on 0.0.0.0:3000"]}),
    ),
    "a replica Service that is called": (
        "main-db-ro",
        "wrong_service_selector",
        "role=replica",
        Case(standby(*run(deployment("api", env={"DB_HOST": "main-db-ro"})))),
    ),
    "a database at another port": (
        "api",
        "wrong_database_port",
        "5432, not 5433",
        refused_by_database('server at "ledger-db", port 5433 failed: Connection refused'),
    ),
    "a database that refuses at the right port": (
        "api",
        "crash",
        "ready on port 5432",
        refused_by_database('server at "ledger-db", port 5432 failed: Connection refused'),
    ),
    "a database looked for in the client's own pod": (
        "api",
        "wrong_address",
        "its own pod",
        refused_by_database('server at "localhost", port 5432 failed: Connection refused'),
    ),
    "a probe of a path that is not there": (
        "api",
        "wrong_probe",
        "for /, which is not there",
        Case(probed("readiness", HTTP, "HTTP probe failed with statuscode: 404", UNREADY)),
    ),
    "an injected sidecar that cannot reach its control plane": (
        "api",
        "failing_probe",
        "10.96.4.7:15012",
        Case(
            with_sidecar({"tcpSocket": {"port": 15021}}),
            {"api/mesh": ["warn dial tcp 10.96.4.7:15012: connection timed out"]},
        ),
    ),
    "a fatal line after a harmless notice": (
        "api",
        "wrong_address",
        "calls tiles, but there is no such Service",
        Case(
            run(deployment("api"), crashing()),
            {
                "api": [
                    "setup.sh: info: cannot edit site.conf (read-only file system?)",
                    'nginx: [emerg] host not found in upstream "tiles"',
                ]
            },
        ),
    ),
    "a command that ends at once": (
        "api",
        "crash",
        "It runs: echo hello",
        Case(run(deployment("api", command=["echo", "hello"]), crashing(0, "Completed"))),
    ),
    "an image that does not fit on its node": (
        "n1",
        "disk_pressure",
        "no space left",
        Case(pulling("write /var/lib/x: no space left on device")),
    ),
    "a pull that fails in a new way": ("api", "image_pull_failed", "unexpected EOF", Case(pulling("unexpected EOF"))),
    "a memory limit that the workload never asked for": (
        "api",
        "out_of_memory",
        "LimitRange",
        Case(
            changed(
                run(deployment("api"), crashing(137, "OOMKilled")),
                2,
                metadata={"annotations": {"kubernetes.io/limit-ranger": "set: memory limit for container main"}},
            )
        ),
    ),
    "a host port that is taken": ("api", "unschedulable", "hostPort 9100", Case(unplaced("didn't have free ports"))),
    "anti-affinity, by its key": (
        "api",
        "anti_affinity_conflict",
        "app=api, by zone",
        Case(unplaced("didn't match pod anti-affinity rules", affinity=APART)),
    ),
    "a volume tied to another node": (
        "api",
        "volume_unavailable",
        "host In (n9)",
        Case(
            unplaced("had volume node affinity conflict", BOUND, volume("disk", nodeAffinity=ON_N9), **mounting("data"))
        ),
    ),
    "a claim that two nodes need": (
        "api",
        "volume_unavailable",
        "ReadWriteOnce",
        Case(
            [
                *run(deployment("api", pod=mounting("data")), waiting("ContainerCreating")),
                event("api", "FailedAttachVolume", "Multi-Attach error for volume disk"),
                *run(deployment("web", pod=mounting("data")), on="n2"),
                BOUND,
            ]
        ),
    ),
    "a scheduling gate that stays": (
        "api",
        "scheduling_gate",
        "example.test/quota",
        Case(run(deployment("api", pod={"schedulingGates": [{"name": "example.test/quota"}]}), on=None)),
    ),
    "a pod that was preempted": (
        "api",
        "preempted",
        "Preempted by pod",
        Case(
            [
                *unplaced("Insufficient cpu"),
                event("api", "Preempted", "Preempted by pod 7f on node n1", level="Normal")
                | {"involvedObject": {"kind": "Pod", "name": "api-5d8f7b9c6d-b7mzp"}},
            ]
        ),
    ),
    "a webhook with no Service": (
        "stamps",
        "webhook_down",
        "shop/stamper, does not exist",
        Case(refused('failed calling webhook "stamp.example.test": service not found', WEBHOOK)),
    ),
    "a webhook whose server is scaled away": (
        "stamps",
        "webhook_down",
        "has no ready pod",
        Case(
            refused(
                'failed calling webhook "stamp.example.test": no endpoints',
                WEBHOOK,
                deployment("stamper", 0),
                service("stamper"),
            )
        ),
    ),
    "a webhook that rejects": (
        "api",
        "admission_denied",
        "ValidatingWebhookConfiguration stamps",
        Case(refused('admission webhook "stamp.example.test" denied the request: no owner label', WEBHOOK)),
    ),
    "a PriorityClass that does not exist": (
        "api",
        "missing_class",
        "name urgent",
        Case(refused('pods "api-" is forbidden: no PriorityClass with name urgent was found')),
    ),
    "a variable that is set twice": (
        "api",
        "duplicate_setting",
        "localhost, shadows stock",
        Case(twice("stock", "localhost"), {"api": ["dial tcp localhost:80: connection refused"] * 3}),
    ),
    "a ConfigMap that pods have not read again": (
        "api",
        "stale_config",
        "ConfigMap peers was changed",
        Case(edited_since_start(), {"api": ["dial tcp old.bank.example:443: connection refused"] * 3}),
    ),
    "a path that was pointed elsewhere by hand": (
        "door",
        "wrong_route",
        "applied with Service web",
        Case(repointed(), {"api": ['10.1.0.4 - - "GET /buy/7 HTTP/1.1" 404 19'] * 4}),
    ),
    "a restart hours ago that is asked about": (
        "api",
        "out_of_memory",
        "OOMKilled",
        Case(recovered("OOMKilled"), question="Why did api restart?"),
    ),
    "a limit that a webhook lowered": ("api", "out_of_memory", "webhook (thrift)", Case(shrunk())),
    "a paused rollout": ("api", "suspended", "paused", Case(changed(run(deployment("api")), 0, spec={"paused": True}))),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_with_the_setting_behind_it(fault):
    component, cause, detail, case = FAULTS[fault]
    report = investigated(*copy.deepcopy(case))
    assert verdict(report) == ("cause_found", component, cause)
    assert detail in said(report)
    assert [found.component for found in report.diagnosis.faults] == [component]
    assert cause in CAUSES | BUILT_IN_CAUSES


HARMLESS = {
    "a helper that ends before its Job does": Case(batch("log-agent", "export")),
    "a CronJob that was suspended long ago": Case(cron(DAYS, suspend=True)),
    "an object that has only just been deleted": Case(
        [*RUNNER, *changed([HELD], 0, metadata={"deletionTimestamp": ago(20)})]
    ),
    "a refusal that the role has since put right": Case([*RUNNER, *bound(["update"])], {"api": [DENIED]}),
    "a 403 that an application gives its own users": Case(
        [*RUNNER, *bound(["get"])], {"api": ['"GET /admin HTTP/1.1" 403 12']}
    ),
    "a resolver that is a cache on the node": Case(
        resolving(dnsPolicy="None", dnsConfig={"nameservers": ["169.254.20.10"]})
    ),
    "a Corefile that only turns IPv6 off": Case(corefile("template ANY AAAA . {\n rcode NXDOMAIN\n }")),
    "a Corefile that denies an outside name": Case(corefile("template ANY ANY ads.example {\n rcode NXDOMAIN\n }")),
    "an Ingress that a controller serves without its class": Case(
        door({"loadBalancer": {"ingress": [{"ip": "192.0.2.4"}]}}, ingressClassName="edge"), none_of=("IngressClass",)
    ),
    "a replica Service that nothing calls": Case(standby()),
    "a port that is served and not declared": Case(
        [*run(deployment("api")), service("api", targetPort=3000)], {"api": ["listening on port 3000"]}
    ),
    "a pod that declares only its metrics port": Case(
        [*run(deployment("api", ports=[{"containerPort": 9102, "name": "metrics"}])), service("api")]
    ),
    "a log that announces only its metrics port": Case(
        [*run(deployment("api", ports=[])), service("api")], {"api": ["metrics listening on :9102"]}
    ),
    "a default that a chart overrides": Case(twice("localhost", "stock")),
    "an edit that pods have not read, and do not miss": Case(edited_since_start()),
}


@pytest.mark.parametrize("oddity", HARMLESS)
def test_what_only_looks_like_a_fault_is_not_found_to_be_one(oddity):
    assert telemetry_of(investigated(*copy.deepcopy(HARMLESS[oddity]))).findings == ()


def gated():
    api = run(deployment("api", pod={"readinessGates": [{"conditionType": "example.test/registered"}]}), HEALTHY)
    return changed(api, 2, status={"conditions": [{"type": "Ready", "status": "False"}]})


SHORT = {
    "a pod that is still starting": (
        "container main is ContainerCreating",
        run(deployment("api"), waiting("ContainerCreating"), age=15),
    ),
    "a container that runs, and is not ready": ("Its log says: warming the cache", run(deployment("api"), UNREADY)),
    "a readiness gate": ("example.test/registered is not met", gated()),
    "fewer pods than replicas": ("has 1 of 3 pods ready", run(deployment("api", 3))),
    "a pod that has only just begun to go": ("has 0 of 1 pod ready", terminating(10)),
}


@pytest.mark.parametrize("state", SHORT)
def test_a_workload_short_of_pods_for_no_known_reason_is_neither_healthy_nor_sure(state):
    detail, objects = SHORT[state]
    report = investigated(copy.deepcopy(objects), {"api": ["warming the cache"]})
    assert (report.diagnosis.component, report.diagnosis.cause) == ("api", "unknown")
    assert report.diagnosis.outcome != "no_incident"
    assert report.diagnosis.confidence < 0.8
    assert detail in said(report)


@given(st.sampled_from(sorted(FAULTS)), st.randoms(use_true_random=False))
def test_fields_of_the_wrong_type_never_break_a_check(fault, random):
    case = copy.deepcopy(FAULTS[fault][3])
    for holder, key in random.sample([place for one in case.objects for place in _places(one)], 4):
        holder[key] = random.choice([None, "", "x", -1, 1.5, True, [], [None], {}, {"a": []}, "9999-12-31T23:59:59Z"])
    assert not any("its feed failed" in gap for gap in investigated(*case).diagnosis.blind_spots)


def test_a_port_that_is_only_inferred_from_a_refusal_is_not_sure():
    log = {"api": ["psycopg.OperationalError: connection refused"] * 8}
    report = investigated([*run(deployment("api"), crashing()), *database()], log)
    assert verdict(report) == ("cause_found", "api", "wrong_database_port")
    assert report.diagnosis.confidence < 0.8
