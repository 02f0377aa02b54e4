import pytest

import rootcall
from lab.manifests import deployment, manifest
from rootcall.core.units import tokens
from tests.packs.kubernetes.recorded import bundle_of, crashing, event, pod_name, run
from tests.support.models import call, submit


@pytest.fixture
def shown(scripted):
    """What a model is shown for one call."""

    def show(objects, tool, logs=None, **arguments):
        model = scripted(call(tool, **arguments), "Done.")
        rootcall.ask("What is there?", bundle=bundle_of(objects, logs), **model.options)
        return model.seen[1].last

    return show


@pytest.mark.slow
def test_a_long_listing_is_counts_and_the_unhealthy(shown):
    objects = [
        one for number in range(300) for one in run(deployment(f"web{number}"), crashing() if number > 296 else None)
    ]
    lines = shown(objects, "k8s_get", kind="po").splitlines()
    assert lines[1] == "300 pods; marked unhealthy: 3 CrashLoopBackOff"
    assert [line.partition("-")[0] for line in lines[2:5]] == ["shop/web297", "shop/web298", "shop/web299"]
    assert lines[5].startswith("(297 more")


def test_one_object_is_described_briefly_with_its_own_events(shown):
    events = [event("api", "BackOff", "Back-off restarting"), event("web", "Failed", "not about api")]
    text = shown([*run(deployment("api"), crashing()), *events], "k8s_get", kind="pod", name=pod_name("api"))
    assert "Back-off restarting" in text
    assert '"exitCode":1' in text
    assert "not about api" not in text
    assert tokens(text) < 400


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "stands"),
    [
        ({"kind": "secrets", "namespace": "shop"}, True),
        ({"kind": "secrets", "namespace": "shop", "name": "db-login"}, True),
        ({"kind": "secrets", "namespace": "unrecorded"}, False),
        ({"kind": "configmaps", "namespace": "shop"}, False),
    ],
)
def test_a_complete_list_is_cited_for_what_it_lacks(scripted, arguments, stands):
    def citing(seen):
        return submit("api", facts=[("Secret db-login does not exist.", seen.evidence, seen.last.splitlines()[1][:20])])

    objects = [*run(deployment("api", envFrom=[{"secretRef": {"name": "db-login"}}])), manifest("Secret", "tls")]
    read = call("k8s_get", **arguments)
    model = scripted(read, citing, lambda seen: citing(model.seen[1]))
    assert (not rootcall.investigate(bundle=bundle_of(objects), **model.options).diagnosis.dropped) == stands


def test_events_of_the_newer_api_are_listed_with_warnings_first(shown):
    regarding = {"kind": "Pod", "name": pod_name("api")}
    newer = manifest("Event", "new", note="disk is slow", regarding=regarding, type="Warning", series={"count": 7})
    lines = shown([newer | {"apiVersion": "events.k8s.io/v1"}], "k8s_get", kind="events").splitlines()
    assert lines[2].endswith(f"x7 Pod/{pod_name('api')}: disk is slow")


@pytest.mark.slow
def test_a_fatal_line_shows_among_start_up_lines_and_search_narrows(shown):
    objects, logs = (
        run(deployment("api")),
        {"api": [f"INFO loaded plugin {n}" for n in range(2500)] + ["FATAL no licence"]},
    )
    text = shown(objects, "k8s_logs", logs, name="api")
    assert "FATAL no licence" in text.splitlines()[2]
    assert "Cut: all but the last 2000 lines" in text
    assert "1 line from" in shown(objects, "k8s_logs", logs, name="api", search="PLUGIN 2499", since="1h")


def test_usage_is_set_against_limits_with_the_fullest_first(shown):
    objects = [
        one for name in ("calm", "full") for one in run(deployment(name, resources={"limits": {"memory": "100Mi"}}))
    ]
    for name, memory in (("calm", "10Mi"), ("full", "95Mi")):
        used = [{"name": "main", "usage": {"cpu": "250000000n", "memory": memory}}]
        objects.append({"kind": "PodMetrics", "metadata": {"name": pod_name(name)}, "containers": used})
    first = shown(objects, "k8s_get", kind="pods", view="usage").splitlines()[1]
    assert first == f"shop/{pod_name('full')}/main cpu=0.25 cores memory=95 MiB (95% of 100Mi)"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"name": "../secrets/keys"}, "cannot name"),
        ({"name": "--all"}, "cannot name"),
        ({"name": "a;b"}, "cannot name"),
        ({"name": "a,metadata.name=b"}, "cannot name"),
        ({"namespace": "shop/secrets"}, "cannot name a namespace"),
        ({"kind": "pods/exec"}, "has no kind"),
        ({"labels": "a=b&watch=true"}, "not a label selector"),
        ({"fields": "a"}, "not a field selector"),
        ({"view": "history"}, "needs the name"),
    ],
)
@pytest.mark.slow
def test_text_that_is_not_a_name_is_refused(shown, arguments, problem):
    assert problem in shown(run(deployment("api")), "k8s_get", **{"kind": "pods"} | arguments)


def test_a_recording_offers_no_way_to_run_a_command(cli):
    names = {tool["name"] for tool in cli.json("tools", "list", "--bundle", bundle_of([]))}
    assert {name for name in names if name.startswith("k8s")} == {"k8s_get", "k8s_logs"}
