import time

import pytest

from lab.servers import free_port, wait_for
from lab.shop import Shop
from tests.conftest import require
from tests.support.served import TOKEN
from tests.test_lab import HEALTHY_SECONDS

pytestmark = pytest.mark.servers


def test_a_fault_reaches_a_finished_case_through_a_real_alertmanager(served, stack, tmp_path):
    require("prometheus")
    require("prometheus-alertmanager", "alertmanager")
    port = free_port()

    class Wired(Shop):
        def _listen(self):
            return f"http://alertmanager:{TOKEN}@127.0.0.1:{port}/api/v1/webhooks/alertmanager"

    shop = stack.enter_context(Wired(tmp_path / "shop"))
    healthy_until = time.monotonic() + HEALTHY_SECONDS
    server = served(shop.config, port=port)
    time.sleep(max(healthy_until - time.monotonic(), 0))
    shop.inject("inventory", "errors")

    def alerted():
        return [one for one in server.get("cases")["items"] if "Error" in one["title"]]

    case = server.finished(wait_for(alerted, "the alert", 120)[-1]["id"])
    assert (case["status"], case["diagnosis"]["component"], case["diagnosis"]["cause"]) == (
        "done",
        "inventory",
        "pool_exhausted",
    )
    shop.heal()
    wait_for(lambda: server.get(f"cases/{case['id']}")["resolved"], "the resolution", 120)
