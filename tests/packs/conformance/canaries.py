"""For every pack that reads: a source with canaries in each of its fields, and what to ask its tools."""

import json
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import psycopg

from lab.erlang import Erlang
from lab.manifests import deployment, inside, manifest, service
from rootcall.app import intake
from rootcall.core.times import iso
from tests.conftest import require
from tests.packs.conformance.readers import PROBED, READERS, kubeconfig
from tests.packs.kubernetes import recorded
from tests.support import repositories
from tests.support.bundles import slow_payment
from tests.support.gce import ZONE, Compute
from tests.support.plugins import written
from tests.support.served import webhook

CANARY = "Kq7zCanary4"
MARK = CANARY[:4].lower()  # all that a cut may have left of one
SIGN = "planted"  # stands beside them, to show that the fields were read

# Each is missed by a redactor that comes after something: a cut, a joining of lines, a removal of tags, a split.
CUT = f"postgres://app:{CANARY * 45}@db/shop"
JOINED = f"password: |\n  {CANARY}\n  {CANARY}"
TAGGED = f"<password>{CANARY}</password>"
SPLIT = f"- name: DB_PASSWORD\n  value: {CANARY}"
TEXTS = [f"{SIGN} {CUT}", f"{SIGN}\n{JOINED}", f"{SIGN} {TAGGED}", f"{SIGN}\n{SPLIT}"]
ALL = "\n".join(TEXTS)

# Fields that a protocol gives a form, and that no user fills.
_FORMAL = {
    *("apiversion", "kind", "name", "namespace", "nodename", "type", "phase", "status", "state", "app", "resulttype"),
    *("__name__", "id", "zone", "region", "uid", "traceid", "spanid", "parentspanid", "processid", "trace_id"),
    *("span_id", "parent_id", "selflink", "targetlink", "instance", "instancegroup", "autoscaler", "after"),
    *("loggroupname", "key", "alertname"),
}


def planted(value, key=""):
    """The same JSON with canaries after every field's text, and one more under a secret's name in each label set."""
    if isinstance(value, dict):
        more = {"db_password": CANARY} if key in ("metric", "labels", "annotations", "stream", "_source") else {}
        return {name: planted(child, name.lower()) for name, child in value.items()} | more
    if isinstance(value, list):
        return [planted(child, key) for child in value]
    is_formal = not isinstance(value, str) or key in _FORMAL or not value or value[0].isdigit()
    return value if is_formal else f"{value} {ALL}"


def planting(answer):
    def answer_with_canaries(request):
        status, body, *headers = answer(request)
        return status, planted(body), *headers

    return answer_with_canaries


@dataclass
class Source:
    options: dict
    """For the desk."""
    calls: dict = field(default_factory=dict)
    """For each tool that needs arguments, a set of them or a list of sets. Its views are found from its schema."""
    textless: tuple = ()
    """The tools, or their views, that show no field with a canary here. Every other one must show one redacted."""


def of_pack(name, settings, calls=None, **rest):
    return Source({"config": {"packs": {name: settings}}}, calls or {}, **rest)


def _of_prometheus(data):
    return {"status": "success", "data": data}


_METRIC = {"MetricName": "Errors", "Dimensions": [{"Name": "db_password", "Value": CANARY}]}
_ALARM = {"AlarmName": "Slow", "AlarmDescription": "Slow", "StateValue": "ALARM", "StateReason": "Crossed"}
_BOARD = {
    "templating": {"list": [{"name": "api_key", "current": {"value": CANARY}}]},
    "panels": [{"title": "Errors", "targets": [{"expr": "up"}]}],
}


def more_replies(name):
    """What the conformance suite's servers do not hold, by the end of the path or of AWS's target."""
    rule = {"name": "Slow", "query": "up", "labels": {}, "lastError": "failed"}
    monitor = {"id": 1, "name": "Slow", "query": "up", "message": "Slow", "tags": ["a:b"], "overall_state": "Alert"}
    series = {"metric": "load", "tag_set": [f"db_password:{CANARY}"], "pointlist": [[time.time() * 1e3 - 9e4, 1]]}
    points = {"Id": "m0", "Timestamps": [time.time() - 120], "Values": [1]}
    fields = {"/_field_caps": {"fields": {f"token={CANARY}": {"keyword": {"type": "keyword"}}}}}
    replies = {
        "prometheus": {
            "/metadata": _of_prometheus({"up": [{"type": "gauge", "help": "Up"}]}),
            "/rules": _of_prometheus({"groups": [{"rules": [rule]}]}),
            "/buildinfo": _of_prometheus({"version": "3.0.0", "buildUser": "builder"}),
            "/db_password/values": _of_prometheus([f"1{CANARY}"]),
        },
        "grafana": {"/search": [{"uid": "shop", "title": "Shop", "tags": ["team"]}], "/shop": {"dashboard": _BOARD}},
        "datadog": {"/monitor": [monitor], "/query": {"status": "ok", "series": [series]}},
        "opensearch": fields,
        "elasticsearch": fields,
        "cloudwatch": {
            "ListMetrics": {"Metrics": [_METRIC]},
            "GetMetricData": {"MetricDataResults": [points]},
            "DescribeAlarms": {"MetricAlarms": [_ALARM | {"StateUpdatedTimestamp": time.time() - 60}]},
        },
    }
    return replies.get(name, {})


_MORE_CALLS = {
    "prom_label_values": [{"label": "job"}, {"label": "db_password"}],
    "grafana_dashboards": [{}, {"uid": "shop"}],
}


def over_http(name):
    def start(fixture):
        reader, more = READERS[name], more_replies(name)
        usual = reader.holding(TEXTS)

        def answer(request):
            asked = request.headers.get("X-Amz-Target") or request.route
            return next(((200, reply) for end, reply in more.items() if asked.endswith(end)), None) or usual(request)

        return of_pack(name, reader.settings(fixture("serve")(planting(answer)).url), reader.calls | _MORE_CALLS)

    return start


def cluster():
    """A workload that crashes after a rollout which changed its secrets, in each way that a pod can hold one."""

    def workload(version):
        secret = f"{CANARY}{version}"
        header = {"name": "X-Api-Key", "value": secret}
        made = deployment("api", readinessProbe={"httpGet": {"port": 8080, "path": "/", "httpHeaders": [header]}})
        made["spec"]["template"]["spec"]["containers"][0] |= {
            "env": [
                {"name": "DB_PASSWORD", "value": secret},
                {"name": "DB_URL", "value": CUT.replace(CANARY, secret, 1)},
                {"name": "SETTINGS", "value": f"{version} {ALL}"},
            ],
            "command": ["mysql", f"-p{secret}", "--token"],
            "args": [secret, "--password", secret],
        }
        return made

    _, old, _ = recorded.run(workload(1), age=9000)
    old["metadata"]["name"] = "api-old"
    new = recorded.run(workload(2), recorded.crashing(), age=200)
    new[1]["metadata"]["annotations"] = {"deployment.kubernetes.io/revision": "2", "kubernetes.io/change-cause": ALL}
    new[0]["status"] = {"conditions": [{"type": "Available", "status": "False", "message": ALL}]}

    def route(secret):
        header = {"requestHeaderModifier": {"set": [{"name": "X-Api-Key", "value": secret}]}}
        return {"rules": [{"filters": [header]}]}

    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"spec": route(f"{CANARY}1")})}
    others = [
        service("api"),
        manifest("ConfigMap", "api", data={"app.yaml": ALL, "db.password": CANARY}),
        manifest("Secret", "api", data={"url": CANARY}),
        recorded.event("api", "Unhealthy", ALL),
        recorded.node("n3", "False", ALL),
    ]
    edited = manifest("HTTPRoute", "api", {"annotations": applied}, spec=route(f"{CANARY}2"))
    return [old, *new, edited, *map(planted, others)]


def _cluster_calls():
    named = [{"kind": one["kind"], "name": one["metadata"]["name"]} for one in cluster()]
    listed = [{"kind": kind} for kind in sorted({one["kind"] for one in named})]
    pod = {"name": recorded.pod_name("api"), "namespace": "shop"}
    return {
        "k8s_get": [*listed, *named],
        "k8s_logs": [pod, pod | {"search": "value"}],
        "k8s_exec": pod | {"argv": ["env"]},
    }


def kubernetes(fixture):
    objects = inside("shop", cluster())

    def answer(request):
        if request.route.endswith("/log"):
            return 200, ALL.encode()
        plural = request.route.rpartition("/")[2]
        name = request.query.get("fieldSelector", "").partition("metadata.name=")[2]
        found = [one for one in objects if f"{one['kind'].lower()}s" == plural]
        return 200, {"items": [one for one in found if name in ("", one["metadata"]["name"])]}

    return of_pack(
        "kubernetes", kubeconfig(fixture("serve")(answer).url), _cluster_calls(), textless=("k8s_exec", "k8s_get usage")
    )


def bundle(_):
    folder = recorded.bundle_of(cluster(), {"api": ALL.split("\n")})
    change = {
        "time": recorded.NOW - 100,
        "component": "api",
        "kind": "config",
        "summary": ALL,
        "author": f"token={CANARY}",
    }
    (folder / "changes.jsonl").write_text(json.dumps(change))
    (folder / "metrics.csv").write_bytes((slow_payment().write(Path("other")) / "metrics.csv").read_bytes())
    calls = _cluster_calls() | {"series_range": {"component": "payment"}}
    return Source({"bundle": intake.read_bundle(folder)}, calls, textless=("k8s_get usage", "series_range"))


def gce(fixture):
    compute = fixture("stack").enter_context(closing(Compute()))
    instance = compute.instance("api", console=f"{ALL}\n", statusMessage=ALL)
    compute.group("api", "UNHEALTHY")
    compute.operation("insert", instance["selfLink"], error={"errors": [{"code": "QUOTA", "message": ALL}]})
    url = fixture("serve")(planting(compute.answer)).url
    calls = {"gce_group": {"group": "api", "location": ZONE}}
    calls["gce_serial"] = [{"instance": "api", "zone": ZONE, "lines": lines} for lines in (1, 40)]
    return of_pack("gce", compute.settings | {"url": f"{url}/compute/v1"}, calls)


def alertmanager(fixture):
    alerts = [alert | {"annotations": {"summary": "Slow"}} for alert in webhook(service="api")["alerts"]]
    url = fixture("serve")(planting(lambda _: (200, alerts))).url
    return of_pack("alertmanager", PROBED["alertmanager"](url))


def files(_):
    now = iso(time.time() - 60)
    records = [planted({"time": now, "level": "error", "msg": "failed", "error": "no", "labels": {}})]
    records.append({"time": now, "env": {"name": "DB_PASSWORD", "value": CANARY}})
    records.append({"time": now, "msg": "dial", "url": f"postgres://app:{CANARY}?x@db/shop"})
    written("api.log", "".join(f"{json.dumps(record)}\n" for record in records))
    written("web.log", f"{now} ERROR {'a ' * 3900}{CUT} {'a ' * 5000}\n{ALL}\n")
    Path("runbooks").mkdir()
    written("runbooks/api.md", f"# What is wrong with the api\n\n{ALL}\n")
    return Source(
        {"config": {"packs": {"files": {"logs": ["*.log"]}}, "knowledge": {"folders": [{"path": "runbooks"}]}}}
    )


def git(_):
    def version(number):
        return {"app.yaml": f"{ALL}\nargs:\n  - --password\n  - {CANARY}\n".replace(CANARY, f"{CANARY}{number}")}

    history = repositories.History(version(1))
    history.commit("\n\n".join(TEXTS), version(2))
    clone = history.save(Path("clone").absolute())
    calls = {"git_log": {"component": "shop"}, "git_diff": {"component": "shop", "ref": "HEAD"}}
    calls["git_file"] = [{"component": "shop", "path": "app.yaml", "line": line} for line in (1, 4, 12)]
    return of_pack("git", {"repositories": {"shop": str(clone)}}, calls)


def host(fixture):
    command = [sys.executable, "-c", "input()", CANARY]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env={"KEY": CANARY})
    fixture("stack").enter_context(process)
    textless = "host_disk", "host_processes", "host_snapshot", "host_process"  # none reads arguments or environments
    return of_pack("host", {}, {"host_process": {"pid": process.pid}}, textless=textless)


def postgres(fixture):
    url = fixture("postgres").new_database()
    session = psycopg.connect(url, application_name=f"{SIGN} token={CANARY}")
    fixture("stack").enter_context(closing(session))
    table = f'"token={CANARY}"'
    session.execute(f"CREATE TABLE {table} AS SELECT 1")
    session.commit()
    session.execute("SELECT pg_advisory_lock(1)")
    waiter = fixture("stack").enter_context(closing(psycopg.connect(url)))
    waiter.pgconn.send_query(f"SELECT pg_advisory_lock(1), '{CANARY}'".encode())
    session.execute(f"SELECT '{CANARY}', $${ALL}$$ /* {CANARY} */")
    return of_pack("postgres", {"url": url}, textless=("pg_statements", "pg_replication"))


def beam(fixture):
    require("erl")
    node = fixture("stack").enter_context(closing(Erlang(fixture("tmp_path") / "node")))
    fixture("monkeypatch").setenv("ERL_EPMD_PORT", str(node.epmd_port))
    name = f"'{SIGN} token={CANARY}'"
    keep = f'put(key, "{CANARY}"), ets:insert(ets:new({name}, []), {{"{CANARY}", lists:seq(1, 99999)}})'
    node.run(f'register(keeper, spawn(fun() -> {keep}, timer:sleep(infinity) end)), keeper ! "{CANARY}"')
    node.run(f'register({name}, spawn(timer, sleep, [infinity])), [{name} ! "{CANARY}" || _ <- lists:seq(1, 99)]')
    # These give numbers and the names of code, and never a process's messages or its dictionary.
    textless = [f"beam_{name}" for name in ("ports", "supervisors", "atoms", "origins", "snapshot", "node", "process")]
    return of_pack("beam", node.settings, {"beam_process": {"name": "keeper"}}, textless=tuple(textless))


def mcp(_):
    written("canaries.txt", ALL)
    server = """
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server, text = MCPServer("own", log_level="CRITICAL"), open("canaries.txt").read()

@server.tool()
def read(fail: bool) -> str:
    if fail:
        raise ToolError(text)
    return text

server.run("stdio")
"""
    settings = {"command": sys.executable, "args": [str(written("server.py", server))], "read_only": True}
    return of_pack("mcp", settings | {"timeout": 60})


def toolset(_):
    written("canaries.txt", f"{ALL}\n{JOINED}\n  a\n  b\n  c\n  {CANARY}")
    commands = {"works": "cat canaries.txt", "fails": "cat canaries.txt; exit 1"}
    tools = [{"name": name, "description": name, "command": command} for name, command in commands.items()]
    return Source({"toolsets": [written("tools.yaml", {"toolsets": {"own": {"description": "Own", "tools": tools}}})]})


_OWN = (kubernetes, bundle, gce, alertmanager, files, git, host, postgres, beam, mcp, toolset)
SOURCES = {name: over_http(name) for name, reader in READERS.items() if reader.holding}
SOURCES |= {start.__name__: start for start in _OWN}
