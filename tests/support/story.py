"""Follows a case page's citations in a browser, as someone checking it would."""

import os

from playwright.sync_api import expect

from tests.support.browser import looks_right

PHONE = {"width": 390, "height": 844}
KINDS = {
    "map": ".map a.node[href*='fact=']",
    "timeline": ".happenings a.cite",
    "impact": ".impact a.cite",
    "fact": ".fact a.cite",
    "recovery": "#fix a.cite",
}
_SHOWN = "links => links.filter(link => link.checkVisibility()).map(link => link.getAttribute('href'))"
_CLAIM = "link => link.matches('.node') ? '' : link.parentNode.textContent"


def follow_citations(page, name, *, phone=True):
    """Opens the first citation of each kind of fact and each piece of evidence, with the keyboard alone.

    Returns what was marked there, as (kind of fact, kind of excerpt, text)."""
    looks_right(page, name)
    if phone:
        page.set_viewport_size(PHONE)
        page.emulate_media(color_scheme="dark")
    case, found = page.url, []
    links = {kind: page.locator(selector).evaluate_all(_SHOWN) for kind, selector in KINDS.items()}
    assert {address for each in links.values() for address in each} <= tabbed_to(page)
    for kind, addresses in links.items():
        for address in {address.partition("?")[0]: address for address in reversed(addresses)}.values():
            link = page.locator(f"{KINDS[kind]}[href='{address}']:visible").first
            claim = link.evaluate(_CLAIM)
            link.press("Enter")
            expect(page.locator("#quoted")).to_be_in_viewport()
            expect(page.locator(".claim")).to_have_count(1)
            if kind in ("fact", "impact"):
                expect(page.locator(".claim")).to_have_text(claim)
            assert page.locator("html").evaluate("root => root.scrollWidth <= root.clientWidth")
            excerpt = page.locator(".excerpt").first
            shape = next(
                part for part in ("waterfall", "timed", "rows-of-text", "chart") if excerpt.locator(f".{part}").count()
            )
            if os.environ.get("SCREENSHOTS") and shape not in {seen for _, seen, _ in found}:
                looks_right(page, f"{name}-{shape}")
                page.set_viewport_size(PHONE if phone else page.viewport_size)
                page.emulate_media(color_scheme="dark" if phone else "light")
            found.append((kind, shape, " ".join(page.locator(".checking mark").all_inner_texts())))
            page.goto(case)
    return found


def tabbed_to(page):
    """The address of every link that Tab reaches with its focus showing."""
    page.evaluate("""() => {
        window.reached = [];
        addEventListener("keyup", () => {
            const one = document.activeElement;
            if (getComputedStyle(one).outlineStyle != "none") reached.push(one.getAttribute("href"));
        });
    }""")
    stops = page.locator(":is(a, button, input, summary, [tabindex]):visible").count()
    for _ in range(stops + 2):
        page.keyboard.press("Tab")
    return set(page.evaluate("reached"))
