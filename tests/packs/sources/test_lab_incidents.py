"""Real faults in the lab's shop that metrics cannot explain, found with no model through real stores."""

import time

import pytest

from lab.incidents import ObservedShop
from lab.servers import fetch, wait_for
from tests.conftest import require
from tests.support.records import investigated, verdict

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("opensearch")]
HEALTHY_SECONDS = 12


@pytest.fixture
def shop(tmp_path, stack, opensearch):
    require("prometheus")
    require("prometheus-alertmanager", "alertmanager")
    require("jaeger-all-in-one")

    def start(**options):
        started = stack.enter_context(ObservedShop(tmp_path / "shop", opensearch, **options))
        wait_for(lambda: b'"service"' in fetch(f"{started.given.url}/api/v1/query?query=up"), "the first scrape")
        time.sleep(HEALTHY_SECONDS)
        return started

    return start


def without(name, packs):
    return {other: settings for other, settings in packs.items() if other != name}


def test_only_logs_explain_orders_that_vanish_while_every_request_succeeds(shop):
    shop = shop()
    shop.inject("payment", "silent")
    wait_for(lambda: (shop.folder / "payment.logs.jsonl").read_text().count("cannot queue") >= 30, "lost orders")
    packs, ticket = shop.shipped(), "Customers pay, but their orders never arrive"

    report = investigated(ticket, **packs)
    assert (*verdict(report), report.diagnosis.cause) == ("cause_found", "payment", "errors")
    assert "the broker's certificate has expired" in report.diagnosis.facts[0].text
    assert investigated(ticket, **without("opensearch", packs)).diagnosis.cause != "errors"


def test_only_traces_explain_a_slow_service_two_calls_behind_the_last_one_with_metrics(shop):
    shop = shop(measured=["frontend"])
    shop.inject("payment", "latency")
    alert = shop.alert()
    packs = shop.shipped()

    report = investigated(alert=alert, **packs)
    assert (*verdict(report), report.diagnosis.cause) == ("cause_found", "payment", "delay")
    assert "payment's own time" in report.diagnosis.facts[0].text
    assert investigated(alert=alert, **without("jaeger", packs)).diagnosis.component != "payment"
