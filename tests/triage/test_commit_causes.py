"""Faults of more kinds, put into the scenarios' applications beside their harmless commits."""

from dataclasses import replace

import pytest

from tests.support.repositories import investigated
from tests.triage.commit_scenarios import Scenario, build
from tests.triage.commit_scenarios import go_inventory as inventory
from tests.triage.commit_scenarios import go_webhooks as webhooks
from tests.triage.commit_scenarios import java_billing as billing
from tests.triage.commit_scenarios import node_boxoffice as boxoffice
from tests.triage.commit_scenarios import node_cart as cart
from tests.triage.commit_scenarios import python_orders as orders
from tests.triage.commit_scenarios import python_previews as previews
from tests.triage.commit_scenarios.scenario import edit

pytestmark = pytest.mark.slow

COUPON = "@ views.py place_order | pricing.total(\n@ pricing.py total | coupon.percent\n"
NOT_A_ROW = orders.failure("/orders", "POST", COUPON + "AttributeError: 'dict' object has no attribute 'percent'")
AS_A_DICT = (orders.STORE, "rows[0] if", "dict(rows[0]._mapping) if")


@pytest.fixture
def named(tmp_path):
    """Whether each commit that is named is the one that made the change, and whether it is strong."""

    def run(application, change, trouble, delay=20):
        path, old, _ = change
        apart = [
            commit
            for commit in application.harmless
            if not any(old in text or text in old for text in commit.changes.get(path, ()))
        ]
        application = replace(application, harmless=tuple(apart))
        made = build(Scenario("", application, "", 14, edit("Tidy", *change), trouble, delay=delay), tmp_path)
        report, _ = investigated(made.bundle, made.settings)
        return [(commit.id == made.guilty, commit.strong) for commit in report.diagnosis.commits]

    return run


def test_a_value_is_followed_up_the_trace_to_its_maker_which_is_named_but_not_strong(named):
    assert named(orders.ORDERS, AS_A_DICT, NOT_A_ROW) == [(True, False)]


@pytest.mark.parametrize(
    ("version", "error", "delay", "expected"),
    [
        ("14.19.0", "Invalid integer: 47.5", 20, []),
        ("14.19.0", "Unknown option", 20, [(True, False)]),
        ("15.0.0", "Unknown option", 20, [(True, True)]),
        ("15.0.0", "Unknown option", 200, []),
    ],
    ids=["bad-value", "minor", "major", "ran-well"],
)
def test_a_library_that_raises_is_not_always_at_fault(named, version, error, delay, expected):
    frames = f"    at create ({boxoffice.MODULES}/stripe/cjs/utils.js:10:20)\n@ payments.js charge | create("
    trouble = boxoffice.errored("POST", boxoffice.CHECKOUT, "Error", error, frames)
    application = replace(boxoffice.BOXOFFICE, harmless=boxoffice.HARMLESS[2:9])
    assert named(application, ("package.json", "14.17.0", version), (trouble,), delay) == expected


def test_a_docstring_does_not_hide_the_calls_below_it(named):
    head = "def fetch(upload_id):\n"
    tasks = previews.PREVIEWS.files[previews.TASKS].replace(head, f'{head}    """Downloads it."""\n')
    tasks = tasks.replace("    return uploads.download(", '    print("fetched")\n    return uploads.download(')
    application = replace(previews.PREVIEWS, files=previews.PREVIEWS.files | {previews.TASKS: tasks})
    trace = "@ tasks.py fetch | utcnow()\nTypeError: '<' not supported between instances of 'list' and 'datetime'"
    change = (previews.UPLOADS, 'body["url"], expires)', 'body["url"], [expires])')
    assert named(application, change, (previews.raised("preview_image", "", trace),)) == [(True, False)]


def test_nearness_alone_names_nothing_once_the_release_has_run_well(named):
    assert named(orders.ORDERS, AS_A_DICT, NOT_A_ROW, delay=400) == []


@pytest.mark.parametrize(
    ("application", "change", "trouble"),
    [
        (
            previews.PREVIEWS,
            (previews.TASKS, "def preview_image(upload_id):", "def preview_image(upload_id, size):"),
            previews.raised("preview_image", "", "TypeError: preview_image() missing 1 required argument: 'size'"),
        ),
        (
            previews.PREVIEWS,
            ("Dockerfile", "CMD [", "USER nobody\nCMD ["),
            previews.raised("preview_image", "", "PermissionError: [Errno 13] Permission denied: '/mnt/shared/a'"),
        ),
        (
            billing.BILLING,
            (billing.PROPERTIES, "hikari.maximum-pool-size", "hikari.max-pool-size"),
            billing.thrown("java.sql.SQLException: Connection is not available, request timed out", ""),
        ),
        (
            inventory.INVENTORY,
            (inventory.STORE, "SELECT units FROM", "SELECT units, reserved FROM"),
            inventory.failed("read stock: sql: expected 2 destination arguments in Scan, not 1"),
        ),
        (
            cart.CART,
            (cart.APP, "express.json()", 'express.json({ limit: "1kb" })'),
            "PayloadTooLargeError: request entity too large\n    at read (/app/node_modules/raw-body/index.js:163:17)",
        ),
        (
            cart.CART,
            (cart.PRICES, "pricing:8080", "prices:8080"),
            "Error: connect ECONNREFUSED 10.2.0.7:8080\n@ prices.js async Object.totalOf | await priceOf",
        ),
        (
            billing.BILLING,
            (billing.SERVICE, "@Service\n", ""),
            billing.thrown("org.springframework.beans.factory.NoSuchBeanDefinitionException: No qualifying bean", ""),
        ),
    ],
    ids=["signature", "user", "misspelt-setting", "wrapped-error", "limit", "address", "bean"],
)
def test_a_cause_that_no_frame_holds(named, application, change, trouble):
    assert [is_guilty for is_guilty, _ in named(application, change, (trouble,))] == [True]


def test_slow_queries_that_only_warnings_tell_of(named):
    change = (webhooks.QUEUE, "due < now()", "date_trunc('second', due) < now()")
    warning = '<gotime> WARN slow query query="due events" duration_ms=<slow>'
    assert [is_guilty for is_guilty, _ in named(webhooks.WEBHOOKS, change, (warning,))] == [True]
