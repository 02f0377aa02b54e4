from rootcall.packs.kubernetes.digests import get_digest
from rootcall.packs.kubernetes.objects import Resource
from rootcall.packs.kubernetes.summaries import listing_lines, summary


def event(name, reason, message, minute):
    about = {"involvedObject": {"kind": "Pod", "name": name}, "lastTimestamp": f"2026-03-01T03:{minute:02}:00Z"}
    said = {"type": "Warning", "reason": reason, "message": message}
    return Resource({"kind": "Event", "metadata": {"name": f"{name}.{reason}"}} | about | said)


def test_many_events_of_one_kind_do_not_hide_one_of_another():
    crashes = [
        event(f"web-{n}", "BackOff", f"Back-off restarting failed container web in pod web-{n}", n)
        for n in range(1, 59)
    ]
    mounts = [event("db-0", "FailedMount", f'secret "{name}" not found', 0) for name in ("tls", "login")]
    _, crash, *rest = get_digest(listing_lines([*crashes, *mounts], "events", 0)).splitlines()
    assert crash.endswith("(and 57 alike, also of Pod/web-57, Pod/web-56 and 55 more)")
    assert [line.rpartition(": ")[2] for line in rest] == ['secret "tls" not found', 'secret "login" not found']


def test_a_long_spec_gets_the_room_that_a_short_status_leaves():
    def shown(length):
        parts = {"spec": {"args": "a" * length, "last": "the clue"}, "status": {"replicas": 1}}
        raw = {"kind": "Deployment", "metadata": {"labels": {"app": "web"}}} | parts
        return get_digest({"summary": "web", "events": [], "object": raw})

    assert "the clue" in shown(3300) and "evidence_read" not in shown(3300)
    assert len(shown(9000)) < 3700 and shown(9000).endswith("finds what is cut off)")


def test_endpoints_say_how_many_are_ready():
    named, ports = {"metadata": {"name": "web"}}, {"ports": [{"port": 80}]}
    subsets = [{"addresses": [{"ip": "10.0.0.1"}], "notReadyAddresses": [{"ip": "10.0.0.2"}]} | ports]
    endpoints = [{"conditions": {"ready": ready}} for ready in (True, False)]
    assert summary(Resource({"kind": "Endpoints", "subsets": subsets} | named), 0) == "web ready=1/2 ports=80"
    assert summary(Resource({"kind": "Endpoints"} | named), 0) == "web ready=0/0"
    assert (
        summary(Resource({"kind": "EndpointSlice", "endpoints": endpoints} | ports | named), 0)
        == "web ready=1/2 ports=80"
    )
