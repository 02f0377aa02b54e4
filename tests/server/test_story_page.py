"""From a fault to the page that tells of it, and from each fact there to its evidence, in a real browser."""

import json
import random
import re
from itertools import chain, combinations, pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

import rootcall
from rootcall.core.diagnosis import cited_facts
from rootcall.core.times import iso
from rootcall.render.html import html
from tests.support import scenarios
from tests.support.browser import browser_page, looks_right
from tests.support.bundles import START, Incident
from tests.support.repositories import write_release
from tests.support.story import follow_citations
from tests.triage.commit_apps import PRICING, PYTHON, history_of, python_trace

pytestmark = pytest.mark.slow


@pytest.fixture
def opened(served, stack, tmp_path):
    """Investigates an incident, and returns its report with its page open in Kolkata."""
    server, page = served(), stack.enter_context(browser_page(timezone_id="Asia/Kolkata"))
    server.sign_in(page)

    def show(name, incident=None, **options):
        if incident:
            incident.write(tmp_path / name)
        report = rootcall.investigate(bundle=tmp_path / name, **options)
        page.goto(f"{server.url}/cases/{report.case}")
        return report

    show.page, show.server = page, server
    return show


def names(page, style):
    return set(page.locator(f".map .node.{style}:visible b").all_inner_texts())


def test_each_kind_of_case_leads_from_its_facts_to_evidence_that_holds_them(opened, tmp_path):
    page = opened.page
    incident = scenarios.two_saturated_services().traced(own="payment", error="payment")
    incident.edges.append(["cart", "basket-db"])
    incident.files["changes.jsonl"] = json.dumps({"time": START - 420, "component": "cart", "kind": "flag"})
    report = opened("two-faults", incident)
    assert names(page, "cause") == {"payment", "catalog"}
    assert (names(page, "affected"), names(page, "clear")) == ({"checkout", "frontend"}, {"cart"})
    assert names(page, "unseen") == {"basket-db"}
    expect(page.locator(".happenings .when").first).to_have_text("08:23:00")

    # The words, the chart and the pointer give one number and one time, in the reader's zone.
    cpu = next(fact for fact in cited_facts(report.diagnosis) if "payment cpu" in fact.text)
    level, fact = re.search(r"to (\S+) at 03:00:00", cpu.text)[1], page.locator(".fact", has_text="payment cpu")
    expect(fact.locator("p")).to_contain_text(f"to {level} at 08:30:00")
    expect(fact.locator("figcaption")).to_contain_text(f"went to {level} onset 08:30:00")
    onset = fact.locator(".mark.onset").evaluate("line => (line.scrollIntoView(), line.getBoundingClientRect())")
    page.mouse.move(onset["x"], onset["y"] + 40)
    expect(fact.locator("output")).to_have_text(re.compile(r"^(0\.9\d*|1(\.0\d)?) · 1 Mar, 08:30:00$"))
    fact.locator(".chart").press("ArrowLeft")
    expect(fact.locator("output")).to_have_text(re.compile(r"^0\.[12]\d* · 1 Mar, 08:29:45$"))
    fact.locator(".cite").click()
    expect(page.locator("#quoted figcaption")).to_contain_text(f"went to {level} onset 08:30:00")
    expect(page.locator("#quoted .other")).to_have_count(4)
    page.goto(f"{opened.server.url}/cases/{report.case}")

    found = follow_citations(page, "two-faults")
    assert ("fact", "chart", "payment::cpu") in found
    assert ("fact", "timed", "ERROR cannot reach the vault") in found
    assert any(shape == "waterfall" and text == "payment GET /" for _, shape, text in found)
    assert any(kind == "timeline" and "flag" in text for kind, _, text in found)
    assert {kind for kind, _, _ in found} == {"map", "timeline", "impact", "fact"}

    incident = scenarios.alerting(Incident(3).slow("frontend"), "frontend", "latency_p95_ms")
    incident.edges.append(["frontend", "search"])
    opened("inconclusive", incident)
    expect(page.get_by_role("heading", level=1)).to_have_text("Inconclusive")
    assert (names(page, "cause"), names(page, "lead"), names(page, "unseen")) == (set(), {"frontend"}, {"search"})
    assert ("fact", "chart", "frontend::latency_p95_ms") in follow_citations(page, "inconclusive")

    opened("kubernetes", scenarios.question_about_a_client_of_a_dead_database())
    assert (names(page, "cause"), names(page, "affected")) == ({"ledger-db"}, {"billing"})
    found = follow_citations(page, "kubernetes")
    assert any(shape == "rows-of-text" and "reason: OOMKilled" in text for _, shape, text in found)
    assert any(shape == "timed" and "connection refused" in text for _, shape, text in found)

    history = history_of(PYTHON, ("Rename the price", {PRICING: ('"price"', '"unit_price"')}))
    config = {"packs": {"git": {"repositories": {"shop": str(history.save(tmp_path / "clone"))}}}}
    trace = python_trace(history, "KeyError: 'unit_price'", (PRICING, "total_of", "sum(item"))
    write_release(tmp_path / "release", {"commit": history.ids[0]}, {"commit": history.ids[-1]}, [trace])
    opened("release", config=config)
    looks_right(page, "release")
    page.locator(".fact", has_text="Rename the price").locator(".cite").first.click()
    expect(page.locator("#quoted.added mark")).to_contain_text("unit_price")
    expect(page.locator(".rows-of-text .removed")).to_contain_text('item["price"]')
    looks_right(page, "release-hunk")

    page.goto("about:blank")  # leaves the server's content policy behind
    page.set_content(html(report))
    assert names(page, "cause") == {"payment", "catalog"}
    looks_right(page, "exported")


def large_system():
    """300 services in tiers, of which the gateway calls 40."""
    chance, incident = random.Random(1), Incident(points=30)
    sizes = {"storefront": 40, "ordering": 90, "recommendation": 100, "storage": 69}
    tiers = [["gateway"], *([f"{word}-service-{number}" for number in range(count)] for word, count in sizes.items())]
    incident.edges = [[chance.choice(above), name] for above, own in pairwise(tiers) for name in own * 2]
    incident.columns = {}
    for name in chain(*tiers):
        incident.set(name, "latency_p95_ms", 20).set(name, "cpu", 0.2)
    path = [tiers[-1][0]]
    while path[-1] != "gateway":
        path.append(next(caller for caller, callee in incident.edges if callee == path[-1]))
    return scenarios.alerting(incident.slow(*path).set(path[0], "cpu", 0.2, 0.98), "gateway", "latency_p95_ms"), path


def is_legible(page):
    """No box of the map covers another or is too small for a name, and no name is cut or in small print."""
    boxes = page.locator(".map .node:visible").evaluate_all(
        "nodes => nodes.map(node => [node.getBoundingClientRect(), parseFloat(getComputedStyle(node).fontSize)])"
    )
    assert page.locator(".map .node b:visible").evaluate_all(
        "all => all.every(b => b.scrollHeight <= b.clientHeight + 1)"
    )
    frames = [frame for frame, _ in boxes]
    for one, other in combinations(frames, 2):
        assert (
            one["right"] <= other["left"]
            or other["right"] <= one["left"]
            or abs(one["y"] - other["y"]) >= one["height"]
        )
    return len(boxes) > 4 and all(frame["width"] >= 80 and size >= 12 for frame, size in boxes)


def from_rates(incident):
    incident.columns["payment::rps"][:] = 40
    incident.columns["payment::error_ratio"] = 0.25 * incident.after


def from_a_median(incident):
    incident.columns["payment::rps"][:] = 40
    incident.set("payment", "latency_p50_ms", 50, 900)


def from_spans(incident):
    incident.traced(own="payment").columns = {}


def from_access_lines(incident):
    lines = (
        f'{iso(START + second)} 10.0.0.1 - - "GET /cart HTTP/1.1" {502 if second >= 0 and not second % 2 else 200} 9'
        for second in range(-600, 121)
    )
    incident.columns, incident.files["payment.log"] = {}, "\n".join(lines)


@pytest.mark.parametrize(
    ("source", "said", "counts"),
    [
        (from_rates, "About 3,000 of 12,000 requests", ["12,000", "3,000"]),
        (from_a_median, "Of about 12,000 requests to payment, at least 6,000", ["12,000", "6,000"]),
        (from_spans, "29 of 29 traced requests", ["29", "29", "0"]),
        (from_access_lines, "61 of 121 requests", ["121", "61"]),
    ],
)
def test_an_impacts_numbers_are_counted_again_beside_its_evidence(opened, source, said, counts):
    source(incident := Incident())
    opened("impact", incident)
    opened.page.locator(".impact a.cite").first.click()
    expect(opened.page.locator(".claim")).to_contain_text(said)
    expect(opened.page.locator(".tally td + td")).to_have_text(counts)
    looks_right(opened.page, source.__name__)


def test_a_large_system_stays_legible_and_much_evidence_makes_a_small_page(opened):
    page, (incident, path) = opened.page, large_system()
    opened("large", incident)
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 860})
        assert is_legible(page)
        assert (names(page, "cause"), names(page, "affected")) == ({path[0]}, set(path[1:]))
    looks_right(page, "large")

    incident, random_bytes = scenarios.saturated_callee(), np.random.default_rng(0).bytes
    lines = (
        {"time": START - 600 + number / 5, "service": "payment", "message": f"{level} sent {random_bytes(8000).hex()}"}
        for number in range(4200)
        for level in ["ERROR cannot reach the vault, and" if number >= 3000 and number % 50 == 0 else "INFO"]
    )
    incident.files["logs.jsonl"] = "\n".join(map(json.dumps, lines))
    report, server = opened("heavy", incident), opened.server
    sizes = [len(server.request("GET", f"cases/{report.case}/evidence/{read.id}").content) for read in report.evidence]
    assert sum(sizes) > 64 * 2**20
    case = server.request("GET", f"/cases/{report.case}", code=200).text
    addresses = {address.partition("?")[0]: address for address in re.findall(r'href="(/cases/[^"#]*\?fact=\w+)', case)}
    pages = [case, *(server.request("GET", address, code=200).text for address in addresses.values())]
    assert any("<mark>ERROR cannot reach the vault" in text for text in pages)
    assert max(len(text.encode()) for text in pages) < 2**20
