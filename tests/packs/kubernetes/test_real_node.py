"""Against a real kubelet and containerd. These alone may skip in CI, where the machine cannot run a node."""

import json
import time
from functools import partial

import pytest

import rootcall
from lab import node
from lab.manifests import deployment, inside
from lab.servers import free_port, wait_for
from rootcall.packs.kubernetes import load, tools
from tests.packs.kubernetes.recorded import checked, said, verdict
from tests.support.models import call

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("kubernetes")]

PATIENCE = 150  # seconds
PLANTED = "quince-4Zr8-harvest"
SERVED, UNSERVED = free_port(), free_port()
PROBE = {"tcpSocket": {"host": "127.0.0.1", "port": UNSERVED}, "periodSeconds": 1}

# A namespace for each: the shell script that its one container runs, and the container's other settings.
SCRIPTS = {
    "hungry": ("sleep 1; exec dd if=/dev/zero of=/dev/null bs=200M", {"resources": {"limits": {"memory": "32Mi"}}}),
    "locked-out": (f"echo token={PLANTED}; echo 'FATAL: password authentication failed for user till'; exit 3", {}),
    "deaf": (f"exec httpd -f -p 127.0.0.1:{SERVED}", {"ports": [{"containerPort": SERVED}], "readinessProbe": PROBE}),
    "recovered": (
        "[ -e /mark/ran ] || { touch /mark/ran; echo first run; exit 1; }; echo second run; exec sleep 9999",
        {},
    ),
}


@pytest.fixture(scope="module")
def running(with_node):
    pod = {"nodeName": node.NAME, "hostNetwork": True, "volumes": [{"name": "mark", "emptyDir": {}}]}
    usual = {
        "image": node.IMAGE,
        "imagePullPolicy": "Never",
        "ports": [],
        "volumeMounts": [{"name": "mark", "mountPath": "/mark"}],
    }
    for namespace, (script, settings) in SCRIPTS.items():
        till = deployment("till", pod=pod, command=["sh", "-c", script], **usual | settings)
        with_node.apply(*inside(namespace, [till]))
    return with_node


def container_of(plane, namespace, state):
    """Waits until `state` holds of the container's status, and gives its pod's name."""

    def reached():
        pods = plane.items(namespace, "pods")
        return next(
            (pod["metadata"]["name"] for pod in pods if any(map(state, pod["status"].get("containerStatuses", ())))),
            None,
        )

    return wait_for(reached, f"the container in {namespace}", PATIENCE)


def recovered(plane):
    return container_of(plane, "recovered", lambda status: status["restartCount"] and status["ready"])


def diagnosed(plane, namespace, cause, detail):
    """A container that loops is between states now and then, so this asks until it is seen in the one named."""
    give_up = time.monotonic() + PATIENCE
    while True:
        report = checked(rootcall.investigate(kubeconfig=plane.kubeconfig, namespace=namespace))
        if (report.diagnosis.cause == cause and detail in said(report)) or time.monotonic() > give_up:
            assert verdict(report) == ("cause_found", "till", cause)
            assert detail in said(report)
            return report
        time.sleep(0.5)


def by_hand(cli, plane, tool, **arguments):
    return cli("tools", "call", tool, "--kubeconfig", plane.kubeconfig, "--args", json.dumps(arguments)).stdout


def test_a_real_oom_kill_is_named_with_its_limit(running):
    diagnosed(running, "hungry", "out_of_memory", "OOMKilled at its limit of 32Mi")


def test_a_real_crash_loop_is_explained_by_its_log_which_is_redacted(running, cli):
    report = diagnosed(running, "locked-out", "bad_credentials", "CrashLoopBackOff")
    assert "password authentication failed for user till" in said(report)
    shown = cli("show", report.case, report.diagnosis.facts[0].citations[0].evidence).stdout
    assert "token=[redacted:" in shown
    assert PLANTED not in shown


def test_a_real_probe_at_the_wrong_port_is_named(running):
    diagnosed(running, "deaf", "wrong_readiness_port", f"127.0.0.1:{UNSERVED}: connect: connection refused")


def test_previous_logs_are_those_of_the_run_before(running, cli):
    recovered(running)
    previous, current = (
        by_hand(cli, running, "k8s_logs", name="till", namespace="recovered", previous=flag) for flag in (True, False)
    )
    assert ("first run" in previous, "second run" in previous) == (True, False)
    assert ("first run" in current, "second run" in current) == (False, True)


def test_a_container_with_no_previous_run_has_an_empty_log_and_no_error(running, cli):
    container_of(running, "deaf", lambda status: "running" in status["state"])
    assert "k8s_logs: empty" in by_hand(cli, running, "k8s_logs", name="till", namespace="deaf", previous=True)


def test_a_command_runs_with_no_shell_and_reports_its_exit_code(running, cli):
    pod = recovered(running)
    assert "$HOME; id &x=1" in by_hand(cli, running, "k8s_exec", name=pod, argv=["echo", "$HOME; id &x=1"])
    failed = by_hand(cli, running, "k8s_exec", name=pod, argv=["ls", "/absent"])
    assert "exit code 1" in failed
    assert "No such file" in failed


@pytest.mark.anyio
async def test_a_command_that_does_not_end_is_left_after_its_time(running, monkeypatch):

    monkeypatch.setattr(tools, "COMMAND_SECONDS", 1.0)
    pack = load({"kubeconfig": str(running.kubeconfig)})
    execute = next(one for one in pack.tools if one.name == "k8s_exec")
    result = await execute.run({"name": recovered(running), "argv": ["sleep", "600"]})
    await pack.close()
    assert "still running after 1s" in result.data["ended"]


def test_with_nobody_to_approve_a_model_runs_nothing(running, scripted, cli):
    pod = recovered(running)
    model = scripted(call("k8s_exec", name=pod, argv=["touch", "/mark/by-model"]), "Done.")
    rootcall.investigate(kubeconfig=running.kubeconfig, namespace="recovered", **model.options)
    assert "nobody to ask" in model.seen[1].last
    listing = by_hand(cli, running, "k8s_exec", name=pod, argv=["ls", "/mark"])
    assert "ran" in listing
    assert "by-model" not in listing


@pytest.mark.soak
def test_of_a_models_commands_only_the_one_that_a_person_approves_is_run(running, scripted, served, cli):
    pod = recovered(running)
    wanted = ["sh", "-c", f"echo once >>/mark/approved; echo marked with password={PLANTED}"]
    calls = [call("k8s_exec", name=pod, namespace="recovered", argv=argv) for argv in (wanted, ["touch", "/mark/no"])]
    model = scripted(calls, "Done.")
    server = served({"packs": {"kubernetes": {"kubeconfig": str(running.kubeconfig)}}}, *model.flags)
    case = server.post("cases", {"question": "Look inside till, in the namespace recovered."})["id"]
    waiting = server.when(case, lambda found: len(found["approvals"]) == 2)["approvals"]
    assert "approved" not in by_hand(cli, running, "k8s_exec", name=pod, argv=["ls", "/mark"])

    approver = server.token("ana", "approver")
    for approval in waiting:
        server.post(
            f"approvals/{approval['id']}/{'reject' if 'touch' in approval['call'] else 'approve'}", token=approver
        )
    server.finished(case)
    results = [message["content"] for message in model.seen[1].body["messages"] if message["role"] == "tool"]
    assert "exit code 0" in results[0] and "stdout: marked with password=[redacted" in results[0]
    assert "was not approved" in results[1]
    assert PLANTED not in "".join(results)
    marks = running.kubectl("-n=recovered", "exec", pod, "--", "sh", "-c", "ls /mark; cat /mark/approved")
    assert marks.split() == ["approved", "ran", "once"]


@pytest.mark.soak
def test_a_role_that_may_only_create_commands_is_told_which_verbs_it_needs(running, cli):
    pod, kubectl = recovered(running), partial(running.kubectl, "-n=recovered")
    kubectl("create", "serviceaccount", "runner")
    config = running.kubeconfig_for("runner", {"token": kubectl("create", "token", "runner").strip()})
    arguments = json.dumps({"name": pod, "namespace": "recovered", "argv": ["echo", "inside"]})
    command = ("tools", "call", "k8s_exec", "--kubeconfig", config, "--args", arguments)

    def grant(verb):
        kubectl("create", "role", verb, f"--verb={verb}", "--resource=pods/exec")
        kubectl("create", "rolebinding", verb, f"--role={verb}", "--serviceaccount=recovered:runner")

    kubectl("create", "rolebinding", "view", "--clusterrole=view", "--serviceaccount=recovered:runner")
    grant("create")
    assert "need both get and create on pods/exec" in cli(*command, code=1).stderr
    grant("get")
    assert "stdout: inside" in cli(*command).stdout
