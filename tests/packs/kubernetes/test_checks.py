import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.manifests import claim, deployment, ingress, manifest, mounting, service, volume
from rootcall.core.diagnosis import CAUSES as BUILT_IN_CAUSES
from rootcall.packs.kubernetes.causes import CAUSES
from tests.packs.kubernetes.recorded import (
    DAYS,
    ago,
    crashing,
    database,
    event,
    investigated,
    node,
    run,
    said,
    verdict,
    waiting,
)

UNREADY = {"ready": False, "restartCount": 0}
HTTP = {"httpGet": {"path": "/", "port": 8080}}
ENDED = {"exitCode": 137, "reason": "Error", "finishedAt": ago(30)}
KILLED = {"ready": True, "restartCount": 3, "lastState": {"terminated": ENDED}}


def pulling(message, image="example.test/team/api:1", **pod):
    failed = event("api", "Failed", f'Failed to pull image "{image}": {message}')
    return [*run(deployment("api", image=image, pod=pod), waiting("ImagePullBackOff")), failed]


def probed(kind, probe, message, status, **container):
    failed = event("api", "Unhealthy", f"{kind.capitalize()} probe failed: {message}")
    return [*run(deployment("api", **{f"{kind}Probe": probe}, **container), status), failed]


def meshed():
    objects = copy.deepcopy(
        probed("readiness", {"grpc": {"port": 81}}, "HTTP probe failed with statuscode: 500", UNREADY)
    )
    relayed = {"httpGet": {"path": "/app-health/main/readyz", "port": 15020}}
    objects[2]["spec"]["containers"] = [objects[2]["spec"]["containers"][0] | {"readinessProbe": relayed}]
    return objects


def reading(config, key):
    api = deployment("api")
    variable = {"name": "SETTING", "valueFrom": {"configMapKeyRef": {"name": config, "key": key}}}
    api["spec"]["template"]["spec"]["containers"][0]["env"] = [variable]
    return api


def stored(wanted, *volumes):
    return [*run(deployment("api", pod=mounting("data")), on=None), wanted | {"status": {"phase": "Pending"}}, *volumes]


def calling(address, age=600):
    return [*run(deployment("web", env={"ORDERS_URL": address}), age=age), *run(deployment("orders"), age=age)]


def policy(age=60, **spec):
    spec = {"podSelector": {"matchLabels": {"app": "orders"}}, "policyTypes": ["Ingress"]} | spec
    return manifest("NetworkPolicy", "fence", {"creationTimestamp": ago(age)}, spec=spec)


def scaler(**condition):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "api"}, "maxReplicas": 4}
    status = {"conditions": [condition | {"lastTransitionTime": ago(900)}]}
    return [*run(deployment("api")), manifest("HorizontalPodAutoscaler", "api", spec=spec, status=status)]


def nightly(*outcomes):
    jobs = [
        manifest(
            "Job",
            f"report-{number}",
            {"ownerReferences": [{"kind": "CronJob", "name": "report"}], "creationTimestamp": ago(900 - number)},
            status={"conditions": [{"type": outcome, "status": "True", "message": "backoff limit reached"}]},
        )
        for number, outcome in enumerate(outcomes)
    ]
    return [*run(deployment("api")), manifest("CronJob", "report", spec={"schedule": "0 2 * * *"}), *jobs]


def proxied(text, key):
    names = ("carts", "orders", "stock", "users", "bills")
    front = deployment("edge", pod={"volumes": [{"name": "routes", "configMap": {"name": "routes"}}]})
    backends = [one for name in names for one in (*run(deployment(name)), service(name))]
    routes = "".join(text.format(path=name, to="stock" if name == "bills" else name) for name in names)
    return [*run(front), manifest("ConfigMap", "routes", data={key: routes}), *backends]


def http_route(backend, **fields):
    rules = [{"backendRefs": [{"name": backend, "port": 80}]}]
    return [*run(deployment("api")), service("api"), manifest("HTTPRoute", "public", spec={"rules": rules}, **fields)]


def draining(cordoned):
    spec, status = {"selector": {"matchLabels": {"app": "api"}}}, {"disruptionsAllowed": 0, "expectedPods": 1}
    budget = manifest("PodDisruptionBudget", "api", spec=spec, status=status)
    return [*run(deployment("api"), on="n3"), node("n3", unschedulable=cordoned), budget]


MASTER = node("brain", labels={"node-role.kubernetes.io/control-plane": ""}, unschedulable=True)
NOT_OLD = {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["n1", "n2"]}
AVOIDING = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [NOT_OLD]}]}}
FULL = "0/3 nodes are available: 1 node(s) were unschedulable, 2 Insufficient memory. preemption: 0/3 nodes."
REFUSED = {"type": "Accepted", "status": "False", "reason": "NotAllowedByListeners", "message": "no listener allows it"}

# The component, the cause, what the facts must mention, and the objects.
FAULTS = {
    "a tag that does not exist": ("api", "image_not_found", "manifest unknown", pulling("manifest unknown")),
    "an image named like an error": ("api", "image_not_found", "not found", pulling("not found", "a.test/denied:1")),
    "a registry that does not resolve": (
        "api",
        "registry_unreachable",
        "no such host",
        pulling("lookup: no such host"),
    ),
    "a private image": ("api", "image_pull_denied", "no pull secret", pulling("401 Unauthorized")),
    "a mistyped official image": ("api", "image_not_found", "ngnix", pulling("pull access denied", "ngnix:1")),
    "a Secret that only the kubelet misses": (
        "api",
        "missing_secret",
        "api-keys",
        run(deployment("api"), waiting("CreateContainerConfigError", 'secret "api-keys" not found')),
    ),
    "a key that a ConfigMap lacks": (
        "api",
        "missing_config_map",
        "only colour",
        [
            *run(reading("look", "color"), waiting("ContainerCreating")),
            manifest("ConfigMap", "look", data={"colour": "red"}),
        ],
    ),
    "a volume held by another node": (
        "api",
        "volume_unavailable",
        "Multi-Attach",
        [
            *run(deployment("api"), waiting("ContainerCreating")),
            event("api", "FailedAttachVolume", "Multi-Attach error"),
        ],
    ),
    "a command that is not in the image": (
        "api",
        "cannot_start",
        "serve",
        run(deployment("api"), waiting("RunContainerError", 'exec: "serve": executable file not found in $PATH')),
    ),
    "an OOM kill": (
        "api",
        "out_of_memory",
        "64Mi",
        run(deployment("api", resources={"limits": {"memory": "64Mi"}}), crashing(137, "OOMKilled")),
    ),
    "liveness at the wrong port": (
        "api",
        "wrong_liveness_port",
        "9090",
        probed("liveness", {"tcpSocket": {"port": 9090}}, "connection refused", KILLED),
    ),
    "liveness in the wrong protocol": (
        "api",
        "wrong_liveness_protocol",
        "HTTP",
        probed("liveness", HTTP, "malformed HTTP response", KILLED),
    ),
    "liveness too early": (
        "api",
        "liveness_too_early",
        "gives up",
        probed("liveness", HTTP | {"failureThreshold": 1}, "connection refused", KILLED),
    ),
    "readiness at the wrong port": (
        "api",
        "wrong_readiness_port",
        "8080",
        probed("readiness", {"grpc": {"port": 81}}, "timeout", UNREADY),
    ),
    "gRPC readiness on a port named http": (
        "api",
        "wrong_readiness_protocol",
        "speaks gRPC",
        probed(
            "readiness", {"grpc": {"port": 8080}}, "timeout", UNREADY, ports=[{"containerPort": 8080, "name": "http"}]
        ),
    ),
    "readiness that the process fails": (
        "api",
        "failing_probe",
        "503",
        probed("readiness", HTTP, "statuscode: 503", UNREADY),
    ),
    "a probe at the wrong port behind a mesh": ("api", "wrong_readiness_port", "port 81", meshed()),
    "a limit too small for the runtime": (
        "api",
        "out_of_memory",
        "4Mi",
        run(
            deployment("api", resources={"limits": {"memory": "4Mi"}}),
            waiting("RunContainerError", "runc create failed: EOF"),
        ),
    ),
    "full nodes beside a closed control plane": (
        "api",
        "insufficient_memory",
        "Insufficient memory",
        [*run(deployment("api"), on=None), MASTER, event("api", "FailedScheduling", FULL)],
    ),
    "an affinity that only the control plane meets": (
        "api",
        "unmet_node_affinity",
        "NotIn (n1, n2)",
        [
            *run(deployment("api", pod={"affinity": {"nodeAffinity": AVOIDING}}), on=None),
            MASTER,
            event("api", "FailedScheduling", FULL),
        ],
    ),
    "a pod that no scheduler looks at": (
        "brain",
        "scheduler_down",
        "no word",
        [*run(deployment("api"), on=None), MASTER],
    ),
    "a volume of another mode": (
        "api",
        "wrong_access_mode",
        "ReadWriteMany",
        stored(claim("data", accessModes=["ReadWriteMany"]), volume("v")),
    ),
    "a volume with other labels": (
        "api",
        "unmet_volume_selector",
        "tier=gold",
        stored(claim("data", selector={"matchLabels": {"tier": "gold"}}), volume("v")),
    ),
    "a volume that is taken": (
        "api",
        "volume_already_bound",
        "rival",
        stored(claim("data"), volume("v", claimRef={"name": "rival"})),
    ),
    "a missing claim under a roomy quota": (
        "api",
        "volume_unavailable",
        "does not exist",
        stored(claim("other"), manifest("ResourceQuota", "q", status={"hard": {"requests.storage": "1Ti"}})),
    ),
    "a runtime that is down": (
        "n3",
        "container_runtime_down",
        "n3",
        [*run(deployment("api"), on="n3"), node("n3", "False", "container runtime is down")],
    ),
    "a mistyped address": ("web", "wrong_address", "there is orders", [*calling("http://ordres"), service("orders")]),
    "an address in another namespace": (
        "web",
        "wrong_address",
        "in shop",
        [*calling("orders.old.svc.cluster.local:80"), service("orders")],
    ),
    "an HPA with no metrics": (
        "api",
        "broken_autoscaler",
        "missing request",
        scaler(type="ScalingActive", status="False", message="missing request for cpu"),
    ),
    "an HPA at its maximum": (
        "api",
        "capacity",
        "4 replicas",
        scaler(type="ScalingLimited", status="True", reason="TooManyReplicas"),
    ),
    "a CronJob whose last run failed": ("report", "job_failed", "report-1", nightly("Complete", "Failed")),
    "a budget that holds up a drain": ("api", "blocked_drain", "n3", draining(cordoned=True)),
    "a route to no Service": ("public", "wrong_route", "gone", http_route("gone")),
    "a route that its Gateway refuses": (
        "public",
        "wrong_route",
        "no listener",
        http_route("api", status={"parents": [{"conditions": [REFUSED]}]}),
    ),
    "an Ingress to the wrong port": (
        "in",
        "wrong_route",
        "8443",
        [*run(deployment("api")), service("api"), ingress("in", {"/": ("api", 8443)})],
    ),
    "a stray route in nginx": (
        "bills",
        "wrong_route",
        "to stock",
        proxied("location /{path}/ {{ proxy_pass http://{to}; }}\n", "site.conf"),
    ),
    "a stray route in YAML": (
        "bills",
        "wrong_route",
        "to stock",
        proxied("- path: /v1/{path}\n  url: http://{to}\n", "routes.yaml"),
    ),
    "a policy that admits another port": (
        "orders",
        "network_policy_denial",
        "from web",
        [*calling("http://orders"), service("orders"), policy(ingress=[{"ports": [{"port": 9000}]}])],
    ),
    "a policy that forgets DNS": (
        "web",
        "network_policy_denial",
        "DNS",
        [
            *calling("http://orders"),
            service("orders"),
            policy(
                podSelector={"matchLabels": {"app": "web"}},
                policyTypes=["Egress"],
                egress=[{"ports": [{"port": 8080}]}],
            ),
        ],
    ),
    "an Argo Rollout that gave up": (
        "api",
        "change",
        "analysis failed",
        [
            *run(deployment("web")),
            manifest("Rollout", "api", status={"phase": "Degraded", "message": "analysis failed"}),
        ],
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow
def test_a_fault_is_named_by_its_cause(fault):
    component, cause, detail, objects = FAULTS[fault]
    report = investigated(objects)
    assert verdict(report) == ("cause_found", component, cause)
    assert detail in said(report)
    assert cause in CAUSES | BUILT_IN_CAUSES


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('FATAL: password authentication failed for user "api"', "bad_credentials"),
        ("listen tcp :8080: bind: address already in use", "port_conflict"),
        ("open /data/state.db: permission denied", "permission_denied"),
        ("getaddrinfo ENOTFOUND ledger-db", "dns_failure"),
        ("psycopg.OperationalError: connection refused", "wrong_database_port"),
        ("write /data/wal: no space left on device", "disk_pressure"),
        ("panic: assignment to entry in nil map", "code_error"),
        ("giving up after 3 tries", "crash"),
    ],
)
@pytest.mark.slow
def test_a_crash_loop_is_explained_by_its_log(line, cause):
    log = ["starting"] * 500 + [line] + ["    at main.go:12"] * 200
    report = investigated([*run(deployment("api"), crashing()), *database()], {"api": log})
    assert verdict(report) == ("cause_found", "api", cause)
    assert line in said(report)


HARMLESS = {
    "probes that failed during start-up": probed("readiness", HTTP, "connection refused", None),
    "restarts that ended long ago": run(
        deployment("api"),
        KILLED | {"lastState": {"terminated": {"reason": "OOMKilled", "finishedAt": ago(7200)}}},
        age=DAYS,
    ),
    "restarts that the container has outlived": run(
        deployment("api"), KILLED | {"state": {"running": {"startedAt": ago(400)}}}
    ),
    "a refusal from before the pods existed": [
        *run(deployment("api")),
        event(
            "api-5d8f7b9c6d", "FailedCreate", "exceeded quota: q, requested: pods=1, used: pods=1", kind="ReplicaSet"
        ),
    ],
    "a Service that nothing calls": [*run(deployment("api")), service("leftover", targetPort=99)],
    "an optional peer that is not deployed": [
        *run(deployment("api", env={"TRACING_ADDR": "collector:4317"})),
        service("api"),
    ],
    "an outside address": calling("https://orders.example.com"),
    "a wrong port that has stood for days": [
        *calling("orders:81", age=DAYS),
        service("orders") | {"metadata": {"name": "orders", "creationTimestamp": ago(DAYS)}},
    ],
    "a policy from long before the pods": [*calling("http://orders"), service("orders"), policy(age=DAYS)],
    "a policy that admits the caller": [
        *calling("http://orders"),
        service("orders"),
        policy(ingress=[{"from": [{"podSelector": {"matchLabels": {"app": "web"}}}], "ports": [{"port": 8080}]}]),
    ],
    "a switch from blue to green": [
        *run(deployment("api")),
        *run(deployment("api-green")),
        service("api", {"app": "api-green"}),
    ],
    "a port that is set but not declared": [
        *run(deployment("api", env={"PORT": "3000"})),
        service("api", targetPort=3000),
    ],
    "a spare that is scaled to zero": [*run(deployment("api")), deployment("spare", 0), service("spare")],
    "a CronJob that has since succeeded": nightly("Failed", "Complete"),
    "a strict budget with no drain": draining(cordoned=False),
    "a dead node that hosts nothing here": [*run(deployment("api")), node("n3", "Unknown")],
}


@pytest.mark.parametrize("oddity", HARMLESS)
@pytest.mark.slow
def test_an_oddity_that_does_no_harm_is_no_incident(oddity):
    assert verdict(investigated(HARMLESS[oddity], namespace="shop")) == ("no_incident", None, None)


def test_events_of_an_earlier_object_with_the_same_name_are_not_its_own():
    stale = event("api", "Failed", 'secret "old" not found', seen=3000)
    report = investigated([*run(deployment("api"), waiting("ContainerCreating"), age=30), stale])
    assert "old" not in said(report)


def _places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        if key not in ("kind", "name", "metadata"):
            yield value, key
        yield from _places(value[key])


@given(st.sampled_from(sorted(FAULTS)), st.randoms(use_true_random=False))
@pytest.mark.slow
def test_fields_of_the_wrong_type_never_break_a_check(fault, random):
    objects = copy.deepcopy(FAULTS[fault][3])
    places = [place for one in objects for place in _places(one)]
    for holder, key in random.sample(places, 4):
        holder[key] = random.choice([None, "", "x", -1, 1.5, True, [], [None], {}, {"a": []}, "9999-12-31T23:59:59Z"])
    assert investigated(objects).diagnosis.summary
