"""A real Chromium. With SCREENSHOTS set to a folder, tests leave pictures there."""

import os
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.conftest import require

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SPILLING = """[...document.querySelectorAll('body *')].filter(one => one.getBoundingClientRect().right > innerWidth)
    .slice(0, 3).map(one => one.outerHTML.slice(0, 80))"""
expect.set_options(timeout=60_000)


@contextmanager
def browser_page(**options):
    """`options` are those of a Playwright context, such as `timezone_id`."""
    path = require("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        page, errors = browser.new_context(viewport={"width": 1280, "height": 860}, **options).new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        yield page
        browser.close()
    assert not errors


def looks_right(page, name):
    """Nothing spills sideways, in light or dark, on a desk or a phone."""
    for scheme, width in (("light", 1280), ("dark", 1280), ("dark", 390), ("light", 1280)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 860})
        assert page.locator("html").evaluate("root => root.scrollWidth <= root.clientWidth"), (
            name,
            width,
            page.evaluate(SPILLING),
        )
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{scheme}-{width}.png", full_page=True)


def press(page, name, role="button"):
    """Reaches a control with Tab alone, checks that its focus shows, and presses Enter."""
    control = page.get_by_role(role, name=name).first
    expect(control).to_be_enabled()
    for _ in range(300):
        if control.evaluate("one => one === document.activeElement && getComputedStyle(one).outlineStyle != 'none'"):
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {name!r}")
