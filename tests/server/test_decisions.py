"""The server's pure decisions, on a clock that the tests set."""

from hypothesis import given
from hypothesis import strategies as st

from rootcall.cases.deduplication import is_repeat
from rootcall.cases.outbox import pause_after
from rootcall.cases.routes import Route, route_of
from rootcall.packs.webhook.receiving import field
from rootcall.plugin import BackendError, DeliveryError, Signal
from rootcall.server.rates import Rates
from rootcall.store.dedup_keys import DedupKey
from rootcall.store.deliveries import OutboxMessage

T, MINUTE = 1_800_000_000, 60
TICKET = Signal(kind="ticket", title="Slow", time=T)


def alerts(*names):
    return Signal(kind="alert", title="", time=T, members=[{"alertname": name} for name in names])


def test_a_ticket_joins_its_case_until_that_is_resolved():
    dedup_keys = [DedupKey("key", "case", T, T, T, resolved=resolved) for resolved in (None, T + MINUTE)]
    assert [is_repeat(claim, TICKET, T + 9000 * MINUTE) for claim in dedup_keys] == [True, False]


def test_a_tickets_failed_case_is_tried_again_but_not_at_every_repeat():
    failed = DedupKey("key", "case", T, T, T, failed=True)
    assert [is_repeat(failed, TICKET, T + later) for later in (1, 5 * MINUTE)] == [True, False]


def test_a_catch_all_route_leaves_the_watchdog_ignored_and_one_that_names_it_does_not():
    everything, named = Route(action="triage"), Route(match={"alertname": "Watchdog"})
    assert route_of([everything], alerts("Watchdog")).action == "ignore"
    assert route_of([everything], alerts("Watchdog", "Slow")) is everything
    assert route_of([named], alerts("Watchdog")) is named


def test_a_delivery_backs_off_honours_the_wait_asked_for_and_in_the_end_gives_up():
    def pause(attempts, error, age=0):
        message = OutboxMessage(
            id="i", case_id="c", destination="d", news="n", state="pending", attempts=attempts, created=T
        )
        return pause_after(message, error, T + age)

    assert [pause(attempts, BackendError()) for attempts in (1, 2, 5, 5000)] == [1, 2, 16, 300]
    assert pause(1, DeliveryError("", wait=90)) == 90
    assert pause(1, DeliveryError("", final=True)) is pause(300, BackendError(), age=1500 * MINUTE) is None


def test_a_caller_may_burst_and_then_goes_at_the_rate():
    rates = Rates(2)
    assert sum(rates.allows("a", 0) for _ in range(100)) == 20
    assert (sum(rates.allows("a", 3) for _ in range(100)), rates.allows("b", 3)) == (6, True)


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "0", "a.a"]), inner),
)


@given(JSON, st.text("a0.²", max_size=7))
def test_any_path_into_any_body_gives_text(body, path):
    assert isinstance(field(body, path), str)
    assert field({"in": [{"x.y": "found"}], "noise": body}, "in.0.x.y") == "found"
