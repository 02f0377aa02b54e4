import pytest

import rootcall
from lab.servers import free_port
from rootcall.packs.prometheus.settings import Watched
from rootcall.packs.prometheus.skill import gauge_of
from rootcall.plugin import Reading
from tests.support.prometheus import History


def look(url, *queries):
    return rootcall.watch_once("prometheus", config={"packs": {"prometheus": {"url": url, "watch": queries}}})


def test_each_series_is_judged_and_a_query_that_gives_nothing_is_no_sign_of_health(prometheus):
    history = History(prometheus, points=10, recent=True)
    history.gauge("queue_depth", 500, service="mailer", namespace="shop")
    history.gauge("queue_depth", 5, service="billing", namespace="shop")
    history.load()
    depth = {"name": "depth", "query": "sum by (namespace, service) (queue_depth)"}
    assert (
        look(prometheus, depth | {"warning": 900}, {"name": "a", "query": "gone", "may_be_empty": True}).state
        == "healthy"
    )
    found = look(
        prometheus,
        depth | {"limit": 600, "critical": 0.8},
        {"name": "a", "query": "gone"},
        {"name": "b", "query": "sum("},
    )
    full, empty, broken = found.notifications
    assert (found.state, full.subject.namespace, full.subject.name) == ("critical", "shop", "mailer")
    assert "is 500 (83.3% of 600)" in full.observation
    assert "it matches nothing" in empty.observation
    assert "parse error" in broken.observation


def test_a_server_that_is_down_is_critical():
    found = look(f"http://127.0.0.1:{free_port()}", {"name": "up", "query": "up"})
    assert (found.state, found.notifications[0].type) == ("critical", "unreachable")


@pytest.mark.parametrize(
    ("fields", "floor", "below"),
    [
        ({"name": "p95_latency_ms"}, 100, False),
        ({"name": "success_percent"}, 1, True),
        ({"name": "orders"}, 0, False),
        ({"name": "error_rate", "warning": 0.05}, None, False),
    ],
)
def test_a_query_with_no_threshold_gets_a_floor_in_its_own_unit(fields, floor, below):
    gauge = gauge_of(Watched(query="x", **fields))
    assert (gauge.floor, gauge.below) == (pytest.approx(floor), below)


def test_a_target_that_was_never_up_is_down():
    assert gauge_of(Watched(name="up", query="up")).crossed(Reading("up", 0)) == ("critical", 1)
