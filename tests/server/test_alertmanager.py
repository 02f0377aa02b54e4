import json
import time

import pytest

from lab.servers import Alertmanager, fetch, wait_for
from rootcall.core.times import DAY, HOUR, parse_time
from tests.conftest import require
from tests.support.alerting import stamp
from tests.support.served import TOKEN

pytestmark = pytest.mark.servers


def test_a_real_alertmanager_that_groups_by_namespace_gives_each_alert_one_case(
    served, shop, receiver, stack, tmp_path
):
    require("prometheus-alertmanager", "alertmanager")
    shop["packs"]["webhook"] = receiver.settings
    server, now = served(shop | {"server": {"share_within": 0}}), int(time.time())
    hook = {"url": f"http://alertmanager:{TOKEN}@127.0.0.1:{server.port}/api/v1/webhooks/alertmanager"}
    route = {"receiver": "rootcall", "group_by": ["namespace"], "group_wait": "0s", "group_interval": "1s"}
    config = {"route": route, "receivers": [{"name": "rootcall", "webhook_configs": [hook]}]}
    alertmanager = Alertmanager(tmp_path / "alertmanager", config=config)
    stack.callback(alertmanager.stop)

    def post(*alerts, over=False):
        bodies = [
            {"labels": {"alertname": name, "namespace": "shop", "pod": pod}, "startsAt": stamp(start)}
            | {"endsAt": stamp(time.time() if over else now + 2 * DAY)}
            for name, pod, start in alerts
        ]
        fetch(f"{alertmanager.url}/api/v2/alerts", json.dumps(bodies).encode(), {"Content-Type": "application/json"})

    def expect(*wanted):
        """Wait until the unresolved cases are these: each a rule, its firing pods, and how many hours ago it looks."""

        def unresolved():
            cases = [server.get(f"cases/{case['id']}") for case in server.get("cases")["items"] if not case["resolved"]]
            return sorted(
                (
                    case["signal"]["title"],
                    [alert["labels"]["pod"] for alert in case["alerts"]["items"] if not alert["ended"]],
                    round((now - parse_time(case["window"]["end"])) / HOUR),
                )
                for case in cases
            )

        wait_for(lambda: unresolved() == sorted(wanted), f"the cases {wanted}", 40)

    old, first, replica = ("Slow", "ledger-0", now - 6 * HOUR), ("Slow", "cart-0", now - 60), ("Slow", "cart-1", now)
    disk, ahead = ("DiskFull", "cart-0", now), ("WrongClock", "cart-0", now + DAY)
    post(old, first, ("Watchdog", "none", now - 20 * DAY))
    expect(("Slow", ["ledger-0"], 6), ("Slow", ["cart-0"], 0))
    post(replica, disk, ahead)
    others = ("DiskFull", ["cart-0"], 0), ("WrongClock", ["cart-0"], 0)
    expect(("Slow", ["ledger-0"], 6), ("Slow", ["cart-0", "cart-1"], 0), *others)

    post(old, first, over=True)
    expect(("Slow", ["cart-1"], 0), *others)
    over = time.monotonic()
    server.kill()
    post(disk, ("WrongClock", "cart-0", now), over=True)
    server.start()
    expect(("Slow", ["cart-1"], 0))

    time.sleep(max(over + 5 - time.monotonic(), 0))  # any sooner, and it could be a peer's request that crossed
    post(old)
    expect(("Slow", ["cart-1"], 0), ("Slow", ["ledger-0"], 0))
    post(old, replica, over=True)
    expect()
    cases = [case["id"] for case in server.get("cases")["items"]]
    told = {(case, news) for case in cases for news in ("concluded", "resolved")}
    wait_for(lambda: set(receiver.news()) == told, "each case's report and resolution", 90)
    assert len(cases) == 5
