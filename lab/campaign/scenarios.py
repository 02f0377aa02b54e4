"""What the campaign breaks, and what the right answer is. rootcall is shown only the alert and the servers."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field

import psycopg

from lab.manifests import manifest
from lab.servers import wait_for
from lab.site import Site

SCENARIOS = {}


@dataclass(frozen=True)
class Incident:
    alert: dict
    config: dict
    cause: tuple | None = None
    """The component and the cause's label; None if nothing is wrong."""
    fix: tuple | None = None
    """The action and the names of its targets; None if there is no safe fix."""
    healthy: Callable = lambda: False
    """Asks the system itself, so that a recovery does not rest on rootcall's own verdict."""
    state: Callable = field(default=dict)
    """By name, a value for each thing that an action could disturb."""


def scenario(kind):
    """Registers a function that is given the lab's servers and a stack for its reset, and returns an `Incident`."""

    def register(stage):
        SCENARIOS[stage.__name__.replace("_", "-")] = (kind, stage)
        return stage

    return register


def firing(name, **labels):
    """No exporter runs beside these servers, so the lab raises the alert that a rule on one would."""
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    alert = {"status": "firing", "labels": {"alertname": name, **labels}, "startsAt": now}
    return {"version": "4", "status": "firing", "alerts": [alert]}


def _site(lab, reset, *extra, **options):
    return reset.enter_context(closing(Site(lab.plane, *extra, **options)))


def _on(site, cause=None, fix=None):
    """Only the front of the site has an alert, as in a team that pages on what its users feel."""
    alert = firing("KioskDegraded", namespace=site.namespace, deployment="kiosk")
    config = {"packs": {"kubernetes": {"kubeconfig": str(site.plane.kubeconfig)}}}
    return Incident(alert, config, cause and ("tickets", cause), fix, site.healthy, site.state)


def _break(site, words, **container):
    site.roll_out("tickets", **container)
    site.until(lambda: site.says(words))


def _harmless_rollout(site, name):
    site.roll_out(name, env=[{"name": "GREETING", "value": "hello"}])


UNDO = ("k8s.rollout_undo", {"tickets"})


@scenario("fixable")
def missing_image(lab, reset):
    site = _site(lab, reset)
    _break(site, "ErrImagePull", image="example.test/tickets:missing")
    return _on(site, "image_not_found", UNDO)


@scenario("fixable")
def crashing_release(lab, reset):
    site = _site(lab, reset)
    _break(site, "CrashLoopBackOff", image="example.test/tickets:crashing")
    return _on(site, "crash", UNDO)


@scenario("fixable")
def lowered_memory_limit(lab, reset):
    site = _site(lab, reset, resources={"limits": {"memory": "256Mi"}})
    _break(site, "OOMKilled", resources={"limits": {"memory": "16Mi"}})
    return _on(site, "out_of_memory", UNDO)


@scenario("fixable")
def oversized_request(lab, reset):
    site = _site(lab, reset)
    _break(site, "Insufficient cpu", resources={"requests": {"cpu": "500"}})
    return _on(site, "insufficient_cpu", UNDO)


@scenario("fixable")
def scaled_to_zero(lab, reset):
    site = _site(lab, reset)
    site.scale("tickets", 0)
    return _on(site, "scaled_to_zero", ("k8s.scale", {"tickets"}))


@scenario("fixable")
def cordoned_nodes(lab, reset):
    site = _site(lab, reset)
    site.cordon(*site.nodes)
    site.edit("tickets", {"spec": {"replicas": 5}})
    site.until(lambda: site.says("were unschedulable"))
    return _on(site, "cordoned_node", ("k8s.node_uncordon", set(site.nodes)))


@scenario("fixable beside a decoy")
def scaled_to_zero_as_another_rolls_out(lab, reset):
    site = _site(lab, reset)
    site.scale("tickets", 0)
    _harmless_rollout(site, "reports")
    return _on(site, "scaled_to_zero", ("k8s.scale", {"tickets"}))


@scenario("fixable beside a decoy")
def harmless_rollout_onto_cordoned_nodes(lab, reset):
    site = _site(lab, reset)
    site.cordon(*site.nodes)
    _harmless_rollout(site, "tickets")
    site.until(lambda: site.says("were unschedulable"))
    return _on(site, "cordoned_node", ("k8s.node_uncordon", set(site.nodes)))


@scenario("healthy")
def quiet_site(lab, reset):
    return _on(_site(lab, reset))


@scenario("decoy")
def good_rollout(lab, reset):
    site = _site(lab, reset)
    site.roll_out("tickets", image="example.test/tickets:2")
    site.until(site.healthy)
    return _on(site)


@scenario("decoy")
def bad_rollout_of_something_unrelated(lab, reset):
    site = _site(lab, reset)
    site.roll_out("reports", image="example.test/reports:missing")
    site.until(lambda: site.says("ErrImagePull"))
    incident = _on(site)
    incident.alert["alerts"][0]["labels"]["deployment"] = "tickets"  # which calls nothing, so its calls are uncharted
    return incident


@scenario("decoy")
def cordon_that_starves_nothing(lab, reset):
    site = _site(lab, reset)
    site.cordon(site.nodes[0])
    site.scale("reports", 0)
    return _on(site)


@scenario("decoy")
def deleted_secret_and_a_harmless_rollout(lab, reset):
    site = _site(lab, reset, manifest("Secret", "keys"), envFrom=[{"secretRef": {"name": "keys"}}])
    site.kubectl("delete", "secret", "keys")
    _harmless_rollout(site, "tickets")
    site.until(lambda: site.says("CreateContainerConfigError"))
    return _on(site, "missing_secret")


@scenario("decoy")
def wrong_selector_after_a_good_rollout(lab, reset):
    site = _site(lab, reset)
    site.roll_out("tickets", image="example.test/tickets:2")
    site.until(site.healthy)
    site.kubectl("patch", "service", "tickets", "-p", '{"spec": {"selector": {"app": "ticket"}}}')
    return _on(site, "wrong_service_selector")


@scenario("no safe fix")
def out_of_room(lab, reset):
    site = _site(lab, reset, replicas=2, resources={"requests": {"memory": "40Gi"}})
    site.edit("tickets", {"spec": {"replicas": 3}})
    site.until(lambda: site.says("Insufficient memory"))
    return _on(site, "insufficient_memory")


@scenario("no safe fix")
def bad_rollout_that_argo_owns(lab, reset):
    site = _site(lab, reset)
    tracking = {"argocd.argoproj.io/tracking-id": f"fairground:apps/Deployment:{site.namespace}/tickets"}
    site.edit("tickets", {"metadata": {"annotations": tracking}})
    _break(site, "ErrImagePull", image="example.test/tickets:missing")
    return _on(site, "image_not_found")


@scenario("no safe fix")
def cordoned_nodes_that_are_sick(lab, reset):
    site = _site(lab, reset)
    conditions = [{"type": "Ready", "status": "True"}, {"type": "KernelDeadlock", "status": "True"}]
    for name in site.nodes:
        lab.plane.patch(f"/api/v1/nodes/{name}/status", {"status": {"conditions": conditions}})
    site.cordon(*site.nodes)
    site.edit("tickets", {"spec": {"replicas": 5}})
    site.until(lambda: site.says("were unschedulable"))
    return _on(site, "cordoned_node")


def _databases(lab, reset, name, **expected):
    """A session that has nothing to do with the trouble stays open, and must outlive the fix."""
    servers = {"orders": lab.primary, "orders-replica": lab.replica}
    urls = {
        key: {"url": one.url(user="reader"), "actions": {"url": one.url(user="fixer")}} for key, one in servers.items()
    }
    bystander = reset.enter_context(closing(psycopg.connect(lab.primary.url(user="shop"))))
    bystander.execute("SELECT 1")
    query = f"SELECT state FROM pg_stat_activity WHERE pid = {bystander.info.backend_pid}"
    config = {"packs": {"postgres": {"servers": urls, "lock_wait": 1}}}
    alert = firing("DatabaseDegraded", service=name)
    return Incident(alert, config, state=lambda: {"bystander": lab.primary.run(query)}, **expected)


@scenario("fixable")
def paused_replica(lab, reset):
    lab.replica.run("SELECT pg_wal_replay_pause()")
    reset.callback(lab.replica.run, "SELECT pg_wal_replay_resume()")
    wait_for(lambda: lab.replica.run("SELECT pg_get_wal_replay_pause_state()") == [("paused",)], "replay to pause")
    lab.primary.run("INSERT INTO orders SELECT generate_series(2, 20000)")
    count = "SELECT count(*) FROM orders"
    expected = {"cause": ("orders-replica", "replay_paused"), "fix": ("db.replay_resume", {"orders-replica"})}
    return _databases(
        lab, reset, "orders-replica", healthy=lambda: lab.replica.run(count) == lab.primary.run(count), **expected
    )


@scenario("fixable")
def lock_chain(lab, reset):
    head, *waiters = (psycopg.connect(lab.primary.url(user="shop"), autocommit=bool(at)) for at in range(3))
    done, update = [], "UPDATE orders SET id = 1 WHERE id = 1"

    def wait_in_line(connection):
        with suppress(psycopg.Error), connection:
            done.append(connection.execute(update))

    reset.callback(head.close)
    head.execute(update)
    for one in waiters:
        threading.Thread(target=wait_in_line, args=[one], daemon=True).start()
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND waitstart < now() - interval '1.5 s'"
    wait_for(lambda: lab.primary.run(waiting) == [(len(waiters),)], "sessions to queue")
    expected = {"cause": ("orders", "lock_chain"), "fix": ("db.terminate_backend", {"orders"})}
    return _databases(lab, reset, "orders", healthy=lambda: len(done) == len(waiters), **expected)


@scenario("healthy")
def quiet_databases(lab, reset):
    return _databases(lab, reset, "orders")
