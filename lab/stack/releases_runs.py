"""The runs of the `releases` stack, and their labels. A trait's effect is in releases_service.py."""

from dataclasses import dataclass

from lab.stack.base import FROZEN, STOPPED


@dataclass(frozen=True)
class Run:
    """`steps` are taken in order, a second or two apart.

    `SERVICE` or `SERVICE:TRAIT` is a harmless release, and `!SERVICE:TRAIT` the bad one; `SERVICE/1` releases to one
    instance only. `@METHOD` is a method of the stack that breaks something else, and then `label` says what.
    """

    name: str
    steps: str
    cause: str
    pushed: bool = False  # whether the deploys are reported as changes, or show only in metrics and logs
    label: tuple[str, str] = ("", "")


# fmt: off
RUNS = (
    Run("pricing-exception", "catalog:info !pricing:exception web checkout:warning",
        "One endpoint raises an exception, and released callers pass the errors on", pushed=True),
    Run("payments-slow", "!payments:slow checkout:bigger search:warning ledger",
        "Every request is slower, between a released caller and a released callee"),
    Run("catalog-canary-exception", "search:faster pricing:warning !catalog/1:exception payments",
        "A canary raises an exception on one endpoint", pushed=True),
    Run("pricing-renamed-field", "checkout:info catalog !pricing:renamed",
        "It renames a field of its replies, and both its callers raise exceptions"),
    Run("ledger-silent", "payments:warning web:info !ledger:silent checkout catalog:bigger",
        "It answers 500 and logs nothing, three calls below the front"),
    Run("catalog-prefetch", "pricing:info !catalog:prefetch checkout search:bigger",
        "It answers from a cache whose refreshes swamp pricing, so checkout suffers", pushed=True),
    Run("web-exception", "catalog:warning !web:exception pricing:faster",
        "One page of the front raises an exception"),
    Run("search-cpu", "!search:cpu web:warning catalog:info ledger:bigger",
        "It burns CPU on every request", pushed=True),
    Run("ledger-crash-loop", "checkout:warning !ledger:crash payments:info search",
        "It crashes three seconds after each start", pushed=True),
    Run("regional-tax-flag", "web:info payments:bigger @regional_tax search:warning",
        "A shared flag makes catalog and checkout raise exceptions", pushed=True,
        label=("feature-flags", "regional-tax")),
    Run("payments-arguments", "ledger:warning checkout web:faster !payments:arguments",
        "It sends a quantity on which ledger raises an exception"),
    Run("search-leak", "catalog:bigger !search:leak web:bigger payments:info",
        "It leaks memory until it is slow"),
    Run("payments-rejects", "web checkout:faster !payments:strict ledger:info",
        "It answers 400 to requests that lack a new parameter", pushed=True),
    Run("pricing-canary-slow", "catalog/1:info !pricing/1:slow web:warning",
        "A canary is slower, beside a harmless canary of its caller"),
    Run("ledger-killed", "payments:info checkout:warning @ledger_killed web catalog:faster",
        "ledger, which was not released, is killed", pushed=True, label=("ledger", STOPPED)),
    Run("web-slow", "search:info checkout:bigger pricing !web:slow ledger:warning",
        "Every page of the front is slower", pushed=True),
    Run("checkout-retry-storm", "!checkout:retries pricing:bigger catalog:warning",
        "It retries after too short a timeout, which swamps pricing, so catalog suffers"),
    Run("search-silent", "web:bigger catalog:faster ledger:info !search:silent",
        "It answers 500 and logs nothing", pushed=True),
    Run("personalised-results-flag", "search:info @personalised_results pricing:bigger ledger web:warning",
        "A shared flag slows search, which was also released, and checkout",
        label=("feature-flags", "personalised-results")),
    Run("catalog-n-plus-one", "web:info pricing:warning !catalog:n+1 search",
        "It calls pricing twelve times for each request"),
    Run("all-harmless", "catalog:warning payments:bigger web:info pricing:faster",
        "Nothing is wrong", pushed=True),
    Run("ledger-leak", "payments:bigger search:faster !ledger:leak checkout:info",
        "It leaks memory until it is slow", pushed=True),
    Run("checkout-exception", "!checkout:exception payments:warning web pricing:info catalog",
        "It raises an exception before it calls anything"),
    Run("payments-unconfigured", "ledger:faster !payments:unconfigured checkout:warning",
        "It lacks a setting, and crashes before it listens", pushed=True),
    Run("payments-retyped-field", "checkout:bigger !payments:retyped ledger:warning web:info",
        "It answers a string for a number, and checkout raises an exception", pushed=True),
    Run("pricing-frozen", "catalog:info web:faster checkout @pricing_frozen",
        "One instance of pricing, which was not released, is frozen", label=("pricing", FROZEN)),
    Run("search-crash-loop", "web:warning catalog:bigger pricing !search:crash",
        "It crashes three seconds after each start"),
    Run("statement-timeout-config", "catalog:warning @statement_timeout payments checkout:info",
        "A shared setting makes the queries of pricing and ledger time out", pushed=True,
        label=("pricing|ledger", "statement_timeout_ms")),
    Run("payments-cpu", "ledger:bigger checkout:info !payments:cpu web:faster search:warning",
        "It burns CPU on every request"),
    Run("catalog-arguments", "!catalog:arguments pricing:info search:warning web",
        "It sends a quantity on which pricing raises an exception", pushed=True),
    Run("catalog-rejects", "search:bigger !catalog:strict web:info pricing:faster",
        "It answers 400 to requests that lack a new parameter"),
    Run("pricing-canary-silent", "checkout:faster catalog:info payments:warning !pricing/1:silent",
        "A canary answers 500 and logs no error", pushed=True),
)
# fmt: on
