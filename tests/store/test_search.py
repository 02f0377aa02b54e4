from contextlib import closing

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from rootcall.app.service import open_service
from rootcall.app.wiring import Options
from rootcall.packs.alertmanager.payload import group_of, signal_of
from rootcall.plugin import AccessRole, Caller, Signal, Window
from rootcall.server.list_filters import Filters
from rootcall.store import Store, database, listing
from rootcall.store.listing import Filter, ReviewState
from tests.support.reviews import Cases, diagnosis
from tests.support.served import webhook


@pytest.fixture
def cases(database_url, stack):
    return Cases(stack.enter_context(closing(Store(database_url))))


def listed(store, search="", **wanted):
    return listing.page(store.database, Filter(search=search, **wanted), 50)[0]


def found(store, search="", **wanted):
    return [item.id for item in listed(store, search, **wanted)]


def group(members):
    payload = webhook("DiskFilling", members=members, service="db")
    for number, alert in enumerate(payload["alerts"]):
        alert["annotations"] = {
            "description": f"Volume Größe-{number}x is full",
            "api_token": f"t0ps3cr3tv4lu3{number}",
        }
        alert["annotations"]["help"] = f"{'long ' * 80} call with t0ps3cr3tv4lu3{number}"
    return payload


@pytest.mark.slow
@pytest.mark.anyio
async def test_every_alert_of_a_group_is_found_by_its_labels_and_annotations_and_no_secret_is(database_url):
    caller, whole = Caller(name="ana", role=AccessRole.ADMIN), group(260)
    async with open_service(Options(config={})) as service:
        first = whole | {"alerts": whole["alerts"][:259]}
        (case,) = await service.inbox.submit_group(group_of(first, "it"), caller)
        assert await service.inbox.submit_group(group_of(whole, "it"), caller) == [case]  # the last one joins
        for query in ("i0", "i258", "i259", "GRÖßE-258X", "größe-259x diskfilling"):
            assert found(service.store, query) == [case], query
        assert listed(service.store, "größe-259x")[0].match == "volume größe-259x is full"
        assert found(service.store, "i260") == found(service.store, "t0ps3cr3t") == []


def test_a_group_that_is_given_whole_is_found_by_each_alerts_annotations(cases):
    signal = cases.runtime.redactor.signal(signal_of(group(3), "it"))
    case = cases.add(**dict(signal))
    assert found(cases.store, "größe-2x") == found(cases.store, "i2") == [case]
    assert "t0ps3cr3t" not in signal.model_dump_json()


def test_a_long_ticket_is_found_before_it_has_a_report(cases):
    signal = Signal(kind="ticket", title="Slow", text="word " * 500 + "\x00 100%_off", time=1e9)
    case = cases.store.open_case(signal, Window(start=1e9, end=1e9))
    assert found(cases.store, "100%_OFF") == found(cases.store, "\x00") == [case]
    assert found(cases.store, "100%%") == found(cases.store, "\ud800x") == []


def test_a_case_is_found_by_the_correction_that_stands_and_by_its_cause_in_words(cases):
    case, other = cases.add(), cases.add(diagnosis("cart", "crash"))
    cases.judge(case, component="mailer")
    cases.judge(case, component="ledger", cause="lock_contention", note="Killed the batch job.")
    cases.conclude(case, diagnosis())  # as a decision on its fix stores the report again
    for query in ("ledger", "waits for a lock", "lock_contention", "batch highlatency", "payment"):
        assert found(cases.store, query) == [case], query
    assert (found(cases.store, "mailer"), found(cases.store, "restarts")) == ([], [other])
    assert [listed(cases.store, word)[0].match for word in ("ledger", "batch")] == [None, "killed the batch job."]


def test_cases_are_filtered_by_their_review_and_by_the_readers_days(cases):
    midnight = 1_772_323_200  # 1 March 2026, in UTC
    wrong, right, unseen = (cases.add(created=midnight + seconds) for seconds in (-1, 0, 86400))
    cases.judge(wrong, False)
    cases.judge(right, True)
    assert [found(cases.store, review=state) for state in ReviewState] == [[wrong], [right], [right, wrong], [unseen]]
    for zone, expected in (("UTC", [right]), ("Europe/Berlin", [right, wrong]), ("America/New_York", [unseen])):
        wanted = Filters.of({"from": "2026-03-01", "to": "2026-03-01", "zone": zone}).wanted(None)
        assert found(cases.store, since=wanted.since, until=wanted.until) == expected, zone


@pytest.mark.slow
@given(
    st.dictionaries(
        st.sampled_from(["q", "from", "to", "zone", "kind", "review", "namespace"]),
        st.one_of(st.text(max_size=12), st.dates().map(str), st.sampled_from(["Asia/Tokyo", "Asia", "../x", "alert"])),
    )
)
def test_any_address_gives_a_filter_and_each_chip_clears_only_its_own(query):
    filters = Filters.of(query)
    filters.wanted(None)
    assert len(filters.chips) == len({name for name, value in query.items() if value.strip()} - {"zone"})
    assert len({chip.without for chip in filters.chips}) == len(filters.chips)


def test_a_case_with_no_cause_has_its_signals_subject(cases):
    cases.add(diagnosis(outcome="inconclusive"), kind="anomaly", labels={"component": "mailer"})
    assert [item.subject for item in listed(cases.store)] == ["mailer"]


def test_what_an_earlier_release_stored_is_found_by_its_alerts_annotations_and_correction(database_url):
    signal = {"kind": "alert", "title": "Old", "time": 1e9, "labels": {}, "members": [{"pod": "Größe-1"}]}
    signal["annotations"] = {"summary": "The spool is\x00 full"}
    review = {"right": False, "component": "ledger", "cause": "lock_contention", "who": "ana", "time": 1e9}
    case = {"created": 1e9, "status": "done", "kind": "alert", "fingerprint": "f", "window_start": 0, "window_end": 1}
    case |= {"usage": {}, "last_evidence": 0, "last_event": 0, "last_message": 0, "words": "old", "signal": signal}
    firing = {"key": "k", "latest": True, "topic": "t", "group_key": "g", "case_time": 0, "time": 0, "last_start": 0}
    with sa.create_engine(database.url_of(database_url), poolclass=sa.NullPool).begin() as db:
        database.migrate(db, "0010")
        old = sa.MetaData()
        old.reflect(db, only=["cases", "firings"])
        db.execute(old.tables["cases"].insert(), [case | {"id": f"c{number:03}"} for number in range(501)])
        db.execute(old.tables["cases"].insert(), case | {"id": "judged", "feedback": review})
        db.execute(old.tables["firings"].insert(), firing | {"case_id": "c007", "seen": 0, "labels": {"pod": "Late-9"}})
    with closing(Store(database_url)) as store:
        assert len(list(listing.every(store.database, Filter(search="GRÖßE-1 spool")))) == 502
        assert (found(store, "late-9"), found(store, "ledger waits")) == (["c007"], ["judged"])
        assert (store.case("judged").feedback.number, store.case("judged").feedback.earlier) == (1, ())
