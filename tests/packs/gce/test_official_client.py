"""The fake is worth only as much as it is like the API, which Google's client knows in full."""

import json
import re

import pytest

from tests.support.gce import BOOT, PANIC, PROJECT, REGION, WRITER, ZONE

pytestmark = pytest.mark.servers  # the client takes seconds to import


def test_each_request_is_one_the_client_would_send_and_each_reply_fits_its_models(compute, gce, serve):
    from google.cloud import compute_v1 as official
    from google.oauth2.credentials import Credentials

    compute.page, compute.unreachable = 2, ["zones/us-east1-c"]
    compute.instance("billing", console=BOOT + PANIC, scheduling={"provisioningModel": "SPOT"})
    scaler = {
        "autoscalingPolicy": {"mode": "OFF", "minNumReplicas": 1, "maxNumReplicas": 3},
        "statusDetails": [{"type": "CAPPED_AT_MAX_NUM_REPLICAS"}],
    }
    for name, location in (("web", ZONE), ("api", REGION)):
        group = compute.group(name, "HEALTHY", "UNHEALTHY", "HEALTHY", location=location, autoscaler=scaler)
        group["status"]["stateful"] = {"hasStatefulConfig": False}
        compute.members[name][1]["lastAttempt"] = {"errors": {"errors": [{"code": "QUOTA_EXCEEDED", "message": "No"}]}}
        compute.operation("resize", group["selfLink"], error={"errors": [{"code": "QUOTA_EXCEEDED", "message": "No"}]})
    exchanges = []

    def recorded(request):
        status, body = compute.answer(request)
        exchanges.append((request, json.dumps(body)))
        return status, body

    gce = gce.but(url=f"{serve(recorded).url}/compute/v1")
    gce.investigate()
    orders = [gce.order("gce.instance_reset", instance="billing", zone=ZONE)]
    for name, location in (("web", ZONE), ("api", REGION)):
        orders.append(gce.order("mig.recreate_instance", group=name, location=location, instance=f"{name}-0002"))
        orders.append(gce.order("mig.resize", group=name, location=location, size=4))
    for step in orders:
        step("execute"), compute.settle(), step("took_effect"), step("sample")

    mirror, called = serve(lambda _: (200, {})), set()
    options = {"credentials": Credentials(WRITER), "client_options": {"api_endpoint": mirror.url}}
    for ours, reply in exchanges:
        service, method, fields, model = call_for(ours)
        client = getattr(official, f"{service}Client")(**options)
        getattr(client, method)(request=fields)
        theirs = mirror.requests[-1]
        assert (ours.method, ours.route, ours.query) == (theirs.method, theirs.route, theirs.query)
        assert ours.headers["X-Goog-Api-Version"] == theirs.headers["X-Goog-Api-Version"]
        assert json.loads(ours.body or "null") == json.loads(theirs.body or "null")
        getattr(official, model).from_json(reply, ignore_unknown_fields=False)
        called.add((service, method))
    assert len(called) == 20


def snake(name):
    return re.sub(r"(?<!^)[A-Z]", r"_\g<0>", name).lower()


def call_for(request):
    """The client's service, method and fields for one of our requests, and the model of its reply."""
    kinds = {"maxResults": int, "start": int, "size": int}
    fields = {"project": PROJECT} | {snake(key): kinds.get(key, str)(value) for key, value in request.query.items()}
    scope, location, collection, name, verb = [*request.route.split(f"/{PROJECT}/")[1].split("/"), "", "", ""][:5]
    collection = collection or location
    model = collection[0].upper() + collection[1:-1]
    if scope == "aggregated":
        return "Global" * (model == "Operation") + f"{model}s", "aggregated_list", fields, f"{model}AggregatedList"
    regional = "Region" * (scope == "regions")
    service = (regional or "Zone" * (model == "Operation")) + f"{model}s"
    fields |= {scope[:-1]: location} | ({snake(model): name} if name else {})
    if verb == "recreateInstances":
        body = "region_instance_group_managers_recreate" if regional else "instance_group_managers_recreate_instances"
        fields[f"{body}_request_resource"] = request.json
    method, model = {
        "": ("get", model) if name else ("list", f"{model}List"),
        "serialPort": ("get_serial_port_output", "SerialPortOutput"),
        "listManagedInstances": (
            "list_managed_instances",
            f"{service}List{'Managed' * (not regional)}InstancesResponse",
        ),
    }.get(verb, (f"{snake(verb)}_unary", "Operation"))
    return service, method, fields, model
