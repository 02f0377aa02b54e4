"""Whole cases: a release, the logs that follow it, and the commit that is named. The guilty one's subject is BAD."""

import json

import pytest

from rootcall.agent.citations import Checker
from rootcall.triage.commits.code import defined_in
from tests.support.repositories import RELEASED, History, investigated, request, write_release
from tests.triage.commit_apps import (
    CACHE,
    CART,
    CONTROLLER,
    GO,
    HANDLER,
    JAVA,
    NODE,
    PRICING,
    PROPERTIES,
    PYTHON,
    REPOSITORY,
    ROUTES,
    SERVICE,
    SETTINGS,
    STORE,
    VIEWS,
    go_trace,
    history_of,
    java_trace,
    node_trace,
    python_trace,
)

pytestmark = pytest.mark.slow
BAD = "Tidy up"
TOTAL = (VIEWS, "cart_total", "pricing.total_of")
LOAD_CART = [(VIEWS, "cart_total", "load_cart"), (STORE, "load_cart", "requests.get")]
UNIT_PRICE = (BAD, {PRICING: ('"price"', '"unit_price"')})
LOGGING = ("Log totals", {PRICING: ("    coupon = f", '    log.debug("cart %s", cart)\n    coupon = f')})
REFUSED = (
    "requests.exceptions.ConnectionError: HTTPConnectionPool(host='{}', port=8080): Max retries exceeded "
    "([Errno 111] Connection refused)"
)
TIMED_OUT = (
    "requests.exceptions.ReadTimeout: HTTPConnectionPool(host='carts.internal', "
    "port=8080): Read timed out. (read timeout={})"
)
NO_CONNECTION = (
    "java.sql.SQLTransientConnectionException: HikariPool-1 - Connection is not "
    "available, request timed out after 30000ms."
)


@pytest.fixture
def named(tmp_path):
    """The subjects of the commits that are named. Each one's reason has to pass the check that a model's facts do."""

    def run(history, *after, previous=0, deployed=-1, folder="", repositories=("shop",), **options):
        clone = history.save(tmp_path / "clone")
        refs = ({"commit": history.ids[number]} for number in (previous, deployed))
        bundle = write_release(tmp_path / "bundle", *refs, after, **options)
        settings = {name: {"path": clone, "folder": folder} for name in repositories}
        report, ledger = investigated(bundle, {"repositories": settings})
        assert any(read.tool == "git_release" and read.data for read in ledger.values()) or options.get("before")
        for commit in report.diagnosis.commits:
            assert Checker(ledger, report.window, ["shop"], "").problem(commit.fact) is None
            assert commit.hunk.startswith("@@ -")
        run.report = report
        return [commit.subject for commit in report.diagnosis.commits]

    return run


def key_error(history):
    return python_trace(history, "KeyError: 'unit_price'", TOTAL, (PRICING, "total_of", "sum(item"))


def test_the_line_that_raises_beats_its_callers_and_its_neighbours(named):
    caller = ("Name the total", {VIEWS: ("total_of(cart)", "total_of(cart or EMPTY)")})
    history = history_of(PYTHON, caller, UNIT_PRICE, LOGGING)
    assert named(history, key_error(history)) == [BAD]
    (commit,) = named.report.diagnosis.commits
    assert commit.reason == (
        "It wrote line 9 of pricing.py, where the new stack trace points. It added "
        "“unit_price”, which the new error names."
    )
    assert (commit.path, commit.author, commit.id, commit.strong) == (PRICING, "Dev", history.ids[3], True)
    assert '+    subtotal = sum(item["unit_price"] for item in cart.items)' in commit.hunk


@pytest.mark.parametrize(
    "later",
    [
        {PRICING: ('"', "'", "    ", "  ")},
        {
            PRICING: (
                'sum(item["unit_price"] for item in cart.items)',
                'sum(\n        item["unit_price"]\n        for item in cart.items\n    )',
                "sum(\n        item",
                "sum(item",
            )
        },
        {PRICING: ("subtotal", "net")},
        {PRICING: ("def total_of(cart):", 'def total_of(cart: Cart) -> int:\n    """Add up the cart."""')},
    ],
    ids=["formatted", "wrapped", "renamed", "typed"],
)
def test_a_later_commit_that_only_touches_the_line_does_not_take_the_blame(named, later):
    history = history_of(PYTHON, UNIT_PRICE, ("Style", later))
    assert named(history, key_error(history)) == [BAD]


def test_a_line_is_followed_into_a_renamed_file(named):
    history = history_of(PYTHON, UNIT_PRICE)
    history.commit("Move", {PRICING: None, "shop/money/prices.py": history.trees[-1][PRICING]})
    trace = python_trace(history, "TypeError: bad operand", ("shop/money/prices.py", "total_of", "sum(item"))
    assert named(history, trace) == [BAD]


def test_a_merged_branch_gives_the_commit_and_not_the_merge(named):
    history = History(PYTHON)
    first = history.commit(*UNIT_PRICE)
    branch = history.commit("Docs", {"README.md": "More\n"})
    main = history.commit("Header", {PRICING: "import os\n" * 9 + PYTHON[PRICING]}, [0])
    history.commit(
        "Merge", {PRICING: "import os\n" * 9 + history.trees[first][PRICING], "README.md": "More\n"}, [main, branch]
    )
    assert named(history, key_error(history)) == [BAD]


def test_a_commit_that_was_reverted_is_not_guilty_and_nor_is_its_revert(named):
    there, back = ("coupon.amount", "coupon.amount * 2"), ("coupon.amount * 2", "coupon.amount")
    guard = (BAD, {PRICING: ("    if coupon is None:\n        return subtotal\n", "")})
    history = history_of(PYTHON, ("Double", {PRICING: there}), guard, ("Undo", {PRICING: back}))
    error = "AttributeError: 'NoneType' object has no attribute 'amount'"
    assert named(history, python_trace(history, error, TOTAL, (PRICING, "total_of", "coupon.amount"))) == [BAD]


def test_a_rollback_names_the_commit_that_it_took_away(named):
    history = History(PYTHON | {PRICING: PYTHON[PRICING].replace('"price"', '"unit_price"')})
    trace = key_error(history)
    history.commit(BAD, {PRICING: PYTHON[PRICING]})
    history.commit("Other", {SETTINGS: ("= 50", "= 60")})
    assert named(history, trace, previous=-1, deployed=0) == [BAD]
    (commit,) = named.report.diagnosis.commits
    assert commit.rolled_back and not commit.strong and commit.reason.startswith("The release took this commit away.")


@pytest.mark.parametrize(
    ("change", "error", "frames", "library"),
    [
        (
            {PRICING: ("country, DEFAULT_RATE", "country")},
            "AttributeError: 'NoneType' object has no attribute 'percent'",
            [(PRICING, "tax_of", "rate.percent")],
            None,
        ),
        ({SETTINGS: ("= 50", "= 0")}, "ZeroDivisionError: division by zero", [(PRICING, "tax_of", "/ BATCH")], None),
        (
            {"migrations/0042.sql": "ALTER TABLE orders RENAME COLUMN ship_date TO shipped;\n"},
            'psycopg2.errors.UndefinedColumn: column "ship_date" does not exist',
            [(STORE, "load_order", "SELECT")],
            "psycopg2/cursor.py",
        ),
        (
            {"requirements.txt": ("5.4", "6.0")},
            "TypeError: load() missing 1 required positional argument: 'Loader'",
            LOAD_CART[:1],
            "yaml/__init__.py",
        ),
        (
            {SETTINGS: ("carts.internal", "cart.internal")},
            REFUSED.format("cart.internal"),
            LOAD_CART,
            "requests/adapters.py",
        ),
        ({SETTINGS: ("5.0", "0.05")}, TIMED_OUT.format(0.05), LOAD_CART, "requests/adapters.py"),
        (
            {STORE: ("    finally:\n        conn.close()\n", "    except Missing:\n        row = None\n")},
            "psycopg2.pool.PoolError: connection pool exhausted",
            [(STORE, "load_order", "getconn")],
            "psycopg2/pool.py",
        ),
        (
            {
                STORE: (
                    "    try:\n",
                    "    if not order_id:\n        return None\n    conn.close()\n    try:\n",
                    "    finally:\n        conn.close()\n",
                    "    except Missing:\n        row = None\n",
                )
            },
            "psycopg2.pool.PoolError: connection pool exhausted",
            [(STORE, "load_order", "getconn")],
            "psycopg2/pool.py",
        ),
    ],
    ids=["callee", "constant", "migration", "dependency", "host", "timeout", "leak", "early-return"],
)
def test_a_cause_that_is_not_in_the_trace(named, change, error, frames, library):
    decoys = [
        ("Bump flask", {"requirements.txt": ("3.0.0", "3.0.1")}),
        ("Log carts", {STORE: ("    reply = ", '    log.info("loading a cart")\n    reply = ')}),
        ("Match coupons in any case", {PRICING: ("get(code)", "get(code.upper())")}),
    ]
    history = history_of(PYTHON, decoys[0], (BAD, change), *decoys[1:])
    assert named(history, python_trace(history, error, *frames, library=library)) == [BAD]


JAVA_DECOYS = [
    ("Count faster", {REPOSITORY: ("all.size()", "size")}),
    ("Bump Spring", {"pom.xml": ("6.1.1", "6.1.2")}),
    (
        "Log orders",
        {SERVICE: ("        Customer customer", '        log.info("order {}", order);\n        Customer customer')},
    ),
]
DESCRIBE = [(SERVICE, "describe", "setCity"), (CONTROLLER, "show", "describe")]


@pytest.mark.parametrize(
    ("change", "error", "frames", "library"),
    [
        (
            {REPOSITORY: ("Customer.GUEST", "null")},
            (
                'java.lang.NullPointerException: Cannot invoke "com.acme.shop.Customer.getAddress()" '
                'because "customer" is null'
            ),
            DESCRIBE,
            None,
        ),
        (
            {"pom.xml": ("2.15.2", "2.17.0")},
            "java.lang.IllegalArgumentException: Cannot construct instance",
            [(SERVICE, "place", "mapper")],
            "com.fasterxml.jackson.databind.ObjectMapper._convert(ObjectMapper.java:4624)",
        ),
        (
            {PROPERTIES: ("=30", "=3")},
            NO_CONNECTION,
            [(SERVICE, "describe", "findById")],
            "com.zaxxer.hikari.pool.HikariPool.getConnection(HikariPool.java:181)",
        ),
        (
            {PROPERTIES: ("mail.sender", "mail.from")},
            (
                "java.lang.IllegalArgumentException: Could not resolve placeholder 'shop.mail.sender' "
                'in value "${shop.mail.sender}"'
            ),
            [],
            None,
        ),
    ],
    ids=["null", "dependency", "pool", "property"],
)
def test_java(named, change, error, frames, library):
    history = history_of(JAVA, (BAD, change), *JAVA_DECOYS)
    assert named(history, java_trace(history, error, *frames, library=library)) == [BAD]


def test_go_panics_where_a_check_was_weakened(named):
    decoy = ("Count hits twice", {CACHE: ("]++", "] += 2")})
    history = history_of(GO, (BAD, {HANDLER: ("< 3", "< 2")}), decoy)
    error = "panic: runtime error: index out of range [2] with length 2"
    assert named(history, go_trace(history, error, (HANDLER, "internal/api.(*Handler).Order", "parts[2]")))[0] == BAD


def test_go_races_where_a_lock_was_removed(named):
    history = history_of(
        GO,
        ("Trim", {HANDLER: ("Fetch(parts[2])", "Fetch(trim(parts[2]))")}),
        (BAD, {CACHE: ("\tc.mu.Lock()\n\tdefer c.mu.Unlock()\n", "")}),
    )
    frames = [(CACHE, "internal/cache.(*Cache).Fetch", "hits"), (HANDLER, "internal/api.(*Handler).Order", "Fetch")]
    assert named(history, go_trace(history, "fatal error: concurrent map writes", *frames))[0] == BAD


def test_an_error_with_no_trace_is_placed_by_its_message(named):
    history = history_of(
        GO,
        (BAD, {HANDLER: ('ParseFloat(r.FormValue("amount"), 64)', 'Atoi(r.FormValue("amount"))')}),
        ("Trim", {HANDLER: ("< 3", "< 4")}),
    )
    line = json.dumps({"level": "error", "msg": "cannot read the amount", "err": 'parsing "1.5": invalid syntax'})
    assert named(history, line) == [BAD]


def test_compiled_javascript_is_matched_to_its_source_by_function(named):
    history = history_of(
        NODE, (BAD, {CART: ("cart?.items ?? []", "cart.items")}), ("Label", {CART: ("${cart.id}", "cart-${cart.id}")})
    )
    trace = node_trace(
        "TypeError: Cannot read properties of null (reading 'items')", "totalOf (/app/dist/services/cart.js:10:24)"
    )
    assert named(history, trace) == [BAD]


def test_a_neighbours_release_is_named_by_the_field_that_it_took_away(named):
    history = history_of(
        NODE, ("Label", {CART: ("${cart.id}", "cart-${cart.id}")}), (BAD, {CART: ("total_cents", "total")})
    )
    trace = (
        'ERROR failed\nTraceback (most recent call last):\n  File "/srv/bill.py", line 4, '
        "in bill\nKeyError: 'total_cents'"
    )
    assert named(history, trace, component="orders", repositories=["orders"]) == [BAD]


def test_a_route_that_was_removed(named):
    history = history_of(NODE, (BAD, {ROUTES: ("/cart/total", "/carts/total")}), ("Label", {CART: ("${cart.id}", "x")}))
    caller = ("web", "ERROR shop answered 404 Not Found for /cart/total")
    assert named(history, request("/cart/total", 404), caller) == [BAD]


def test_a_slow_endpoint_is_followed_from_its_route_to_the_call_in_a_loop(named):
    loop = (
        "        for (Line line : order.getLines()) {\n            "
        "line.setProduct(products.findById(line.getId()));\n        }\n"
    )
    elsewhere = (
        "Audit",
        {SERVICE: ("        return orders.save", "        audit.save(order);\n        return orders.save")},
    )
    history = history_of(
        JAVA, elsewhere, (BAD, {SERVICE: ("        return order;", loop + "        return order;")}), *JAVA_DECOYS
    )
    assert named(history, request("/orders/17", ms=2400)) == [BAD]


def test_a_leak_is_a_collection_that_nothing_empties(named):
    local = ("List the items", {CART: ("  return `$", "  const parts = [];\n  parts.push(cart.id);\n  return `$")})
    leak = {
        CART: (
            "export async",
            "const seen = new Map();\n\nexport async",
            "  const items",
            "  seen.set(Date.now(), cart);\n  const items",
        )
    }
    history = history_of(NODE, (BAD, leak), local)
    assert named(
        history, "FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory", delay=900
    ) == [BAD]


@pytest.mark.parametrize("folder", ["", "services/shop"])
def test_another_services_file_in_the_same_repository_is_not_the_frames(named, folder):
    files = {f"services/{name}/{path}": text for name in ("billing", "shop") for path, text in PYTHON.items()}
    ours, theirs = (f"services/{name}/{PRICING}" for name in ("shop", "billing"))
    history = history_of(files, (BAD, {ours: UNIT_PRICE[1][PRICING]}), ("Billing", {theirs: UNIT_PRICE[1][PRICING]}))
    trace = python_trace(history, "KeyError: 'unit_price'", (ours, "total_of", "sum(item")).replace(
        "services/shop/", ""
    )
    assert named(history, trace, folder=folder) == [BAD]


TOUCHES_THE_CALL = [
    ("Say who calls", {STORE: ("CART_URL, ", "CART_URL, headers=AGENT, ")}),
    ("Wait longer", {SETTINGS: ("5.0", "8.0")}),
    ("Bump requests", {"requirements.txt": ("2.31.0", "2.32.0")}),
    (
        "Read the address from the environment",
        {SETTINGS: ('"http://carts.internal:8080/v1/carts"', 'env("CART_URL", "http://carts.internal:8080/v1/carts")')},
    ),
    ("Log failures", {VIEWS: ("    payments.a", '    log.error("could not load the cart")\n    payments.a')}),
]


@pytest.mark.parametrize(
    "error",
    [
        REFUSED.format("carts.internal"),
        TIMED_OUT.format(8.0),
        (
            "requests.exceptions.HTTPError: 503 Server Error: Service Unavailable for url: "
            "http://carts.internal:8080/v1/carts"
        ),
        "requests.exceptions.SSLError: certificate verify failed: certificate has expired",
        "kafka.errors.NoBrokersAvailable: NoBrokersAvailable",
        "ValueError: invalid character '<' looking for a value",
        "OSError: [Errno 28] No space left on device",
        (
            "requests.exceptions.HTTPError: 429 Client Error: Too Many Requests for url: "
            "http://carts.internal:8080/v1/carts"
        ),
    ],
    ids=["refused", "timeout", "503", "certificate", "brokers", "error-page", "disk", "rate-limit"],
)
def test_an_outage_during_a_harmless_release_names_no_commit(named, error):
    history = history_of(PYTHON, *TOUCHES_THE_CALL)
    trace = python_trace(history, error, *LOAD_CART, library="requests/adapters.py")
    assert named(history, trace, "ERROR could not load the cart", request("/cart/total", 500, 8000)) == []


def test_an_error_that_was_there_before_the_release_names_no_commit(named):
    history = history_of(PYTHON, UNIT_PRICE)
    old = key_error(history).replace("line 8", "line 6")
    assert named(history, key_error(history), "ERROR the printer is on fire", before=[old]) == []


def test_a_pool_that_runs_out_does_not_blame_the_line_that_waited(named):
    history = history_of(
        JAVA, ("Read from the replica", {SERVICE: ("orders.findById", "replica.findById")}), *JAVA_DECOYS
    )
    assert named(history, java_trace(history, NO_CONNECTION, (SERVICE, "describe", "findById"))) == []


def test_bad_input_in_code_that_was_only_formatted_and_logged_names_no_commit(named):
    history = history_of(PYTHON, LOGGING, ("Format", {PRICING: ('"', "'")}), ("Rename", {PRICING: ("subtotal", "net")}))
    trace = python_trace(history, "TypeError: unsupported operand type(s)", TOTAL, (PRICING, "total_of", "sum(item"))
    assert named(history, trace) == []


def test_a_flag_that_was_flipped_just_before_the_errors_outweighs_a_nearby_edit(named):
    history = history_of(PYTHON, ("Trim codes", {PRICING: ("(cart.code)", "(cart.code.strip())")}))
    trace = python_trace(history, "KeyError: 'price'", TOTAL, (PRICING, "total_of", "sum(item"))
    flag = {"time": RELEASED + 290, "component": "shop", "kind": "flag", "summary": "bundles on"}
    assert named(history, trace, delay=300, more=[flag]) == []


def test_a_line_that_was_moved_into_a_function_of_its_own_is_not_the_movers(named):
    moved = 'sum(item["price"] for item in cart.items)'
    extract = {
        PRICING: (moved, "add_up(cart)", "def find_coupon", f"def add_up(cart):\n    return {moved}\n\ndef find_coupon")
    }
    history = history_of(PYTHON, ("Extract", extract))
    frames = [TOTAL, (PRICING, "total_of", "= add_up"), (PRICING, "add_up", "sum(item")]
    assert named(history, python_trace(history, "KeyError: 'price'", *frames)) == []


def test_whoever_stopped_providing_a_key_beats_whoever_touched_its_use(named):
    files = PYTHON | {
        STORE: PYTHON[STORE].replace("reply.json()", 'Cart({"price": row.cents} for row in reply.json())')
    }
    use = ("Skip gifts", {PRICING: ("in cart.items)\n    if", "in cart.items if item)\n    if")})
    other_use = ("Show prices", {VIEWS: ("render(order)", 'render(order, order["price"])')})
    history = history_of(files, (BAD, {STORE: ('"price"', '"cents"')}), use, other_use)
    found = named(history, python_trace(history, "KeyError: 'price'", TOTAL, (PRICING, "total_of", "sum(item")))
    assert found[0] == BAD and "Show prices" not in found


def test_swapped_arguments_are_no_rename(named):
    files = PYTHON | {PRICING: PYTHON[PRICING].replace("rate_for(cart.country)", "rate_for(cart, country)")}
    history = history_of(files, (BAD, {PRICING: ("(cart, country)", "(country, cart)")}))
    assert named(history, python_trace(history, "TypeError: unhashable", (PRICING, "tax_of", "= rate_for"))) == [BAD]


def test_a_flag_in_the_repository_that_turns_on_old_code(named):
    guarded = "    if flags.enabled('new-tax'):\n        total += pricing.tax_of(cart)\n    payments"
    files = PYTHON | {
        VIEWS: PYTHON[VIEWS].replace("    payments", guarded),
        "flags.yaml": "new-tax: false\ndark: false\n",
    }
    history = history_of(
        files, (BAD, {"flags.yaml": ("tax: false", "tax: true")}), ("Dark", {"flags.yaml": ("k: false", "k: true")})
    )
    frames = [(VIEWS, "cart_total", "tax_of"), (PRICING, "tax_of", "rate.percent")]
    assert named(history, python_trace(history, "TypeError: unsupported operand", *frames)) == [BAD]


def test_a_map_that_a_constructor_no_longer_makes(named):
    files = GO | {
        CACHE: GO[CACHE] + "\nfunc New() *Cache {\n\treturn &Cache{\n\t\thits: make(map[string]int),\n\t}\n}\n"
    }
    history = history_of(files, (BAD, {CACHE: ("\t\thits: make(map[string]int),\n", "")}))
    trace = go_trace(
        history,
        "http: panic serving 10.0.0.1:4000: assignment to entry in nil map",
        (CACHE, "cache.(*Cache).Fetch", "]++"),
    )
    assert named(history, *trace.split("\n"), request("/orders/17", 500)) == [BAD]


def test_a_new_short_timeout(named):
    deadline = "\tctx, cancel := context.WithTimeout(r.Context(), {})\n\twrite(w, {}"
    short, long = deadline.format("50*time.Millisecond", "amount"), deadline.format("30*time.Second", "h.cache")
    history = history_of(
        GO, (BAD, {HANDLER: ("\twrite(w, amount", short)}), ("Bound", {HANDLER: ("\twrite(w, h.cache", long)})
    )
    assert named(history, 'level=error msg="quote failed" err="context deadline exceeded"') == [BAD]


def test_retries_that_were_added_before_an_outage_name_no_commit(named):
    call = "    reply = requests"
    history = history_of(PYTHON, ("Retry", {STORE: (call, f"    for attempt in range(3):\n    {call}")}))
    trace = python_trace(history, TIMED_OUT.format(5.0), *LOAD_CART, library="requests/adapters.py")
    assert named(history, trace, request("/cart/total", 504, 15_000)) == []


def test_memory_that_only_a_logged_gauge_shows(named):
    leak = {
        PRICING: (
            "def total_of",
            "SEEN = []\n\ndef total_of",
            "    coupon = f",
            "    SEEN.append(cart)\n    coupon = f",
        )
    }
    history = history_of(
        PYTHON, (BAD, leak), ("Tag", {VIEWS: ("    payments", '    cart.tags.append("seen")\n    payments')})
    )
    gauge = "level=info msg=stats rss_mb={}"
    assert named(history, gauge.format(1900), request("/cart/total", 500), before=[gauge.format(200)]) == [BAD]


CONFIG = "internal/config/config.go"
GO_WITH_SETTINGS = GO | {
    CONFIG: 'func Load() Config {\n\treturn Config{\n\t\tRedis: getenv("REDIS_ADDR", "localhost:6379"),\n\t}\n}\n',
    "deploy/shop.yaml": "env:\n  - name: REDIS_ADDR\n    value: redis:6379\n  - name: LOG_LEVEL\n    value: info\n",
}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({CONFIG: ("REDIS_ADDR", "CACHE_ADDR")}, [BAD]),
        ({"deploy/shop.yaml": ("REDIS_ADDR", "CACHE_ADDR")}, [BAD]),
        ({CONFIG: ("REDIS_ADDR", "CACHE_ADDR"), "deploy/shop.yaml": ("REDIS_ADDR", "CACHE_ADDR")}, []),
    ],
    ids=["in-code", "in-configuration", "in-both"],
)
def test_a_variable_that_was_renamed_on_one_side_leaves_the_default_address(named, change, expected):
    history = history_of(GO_WITH_SETTINGS, (BAD, change), ("Debug", {"deploy/shop.yaml": ("info", "debug")}))
    error = 'level=error msg="cache read failed" err="dial tcp 127.0.0.1:6379: connect: connection refused"'
    assert named(history, error) == expected


def test_a_setting_is_followed_from_its_variable_to_the_name_in_the_code(named):
    files = PYTHON | {
        SETTINGS: PYTHON[SETTINGS].replace("= 50", '= int(os.environ.get("SHOP_LOT", 50))'),
        "deploy/shop.env": "SHOP_LOT=40\nSHOP_WORKERS=4\n",
    }
    history = history_of(
        files, (BAD, {"deploy/shop.env": ("=40", "=0")}), ("More", {"deploy/shop.env": ("S=4", "S=8")})
    )
    trace = python_trace(history, "ZeroDivisionError: division by zero", (PRICING, "tax_of", "/ BATCH"))
    assert named(history, trace) == [BAD]


def test_a_nested_flag_that_an_early_return_consults(named):
    guarded = "    if not flags.on('new-tax'):\n        return old_total()\n    cart = store"
    files = PYTHON | {
        VIEWS: PYTHON[VIEWS].replace("    cart = store", guarded),
        "flags.yaml": "new-tax:\n  enabled: false\ndark:\n  enabled: false\n",
    }
    flips = [
        (subject, {"flags.yaml": (f"{name}:\n  enabled: false", f"{name}:\n  enabled: true")})
        for subject, name in ((BAD, "tax"), ("Dark", "dark"))
    ]
    history = history_of(files, *flips)
    trace = python_trace(history, "TypeError: unsupported operand", TOTAL, (PRICING, "total_of", "sum(item"))
    assert named(history, trace) == [BAD]


def test_a_helper_that_became_asynchronous_beats_an_edit_before_the_line(named):
    code = "function linesOf(cart) {\n  return cart.lines;\n}\n\n"
    code += "function count(cart) {\n  const lines = linesOf(cart);\n  const cap = 9;\n  return lines.slice(cap);\n}\n"
    history = history_of(
        NODE | {"src/count.js": code},
        (BAD, {"src/count.js": ("function linesOf", "async function linesOf")}),
        ("Show more", {"src/count.js": ("= 9", "= 12")}),
    )
    trace = node_trace("TypeError: lines.slice is not a function", "count (/app/src/count.js:8:16)")
    assert named(history, trace)[0] == BAD


def test_an_enum_constant_that_stored_rows_still_have(named):
    status = "src/main/java/com/acme/shop/Status.java"
    files = JAVA | {status: "public enum Status {\n    OPEN,\n    HELD,\n    PAID\n}\n"}
    history = history_of(files, (BAD, {status: ("    HELD,\n", "")}), *JAVA_DECOYS)
    error = "java.lang.IllegalArgumentException: No enum constant com.acme.shop.Status.HELD"
    assert named(history, java_trace(history, error, (SERVICE, "describe", "findById"))) == [BAD]


@pytest.mark.parametrize(
    ("error", "expected"),
    [("TypeError: crypto.createCipher is not a function", [BAD]), ("RangeError: Invalid time value", [])],
)
def test_a_new_runtime_is_named_only_for_an_error_that_runtimes_cause(named, error, expected):
    history = history_of(NODE | {"Dockerfile": "FROM node:20-slim\n"}, (BAD, {"Dockerfile": ("20", "22")}))
    assert named(history, node_trace(error, "label (/app/dist/services/cart.js:20:4)")) == expected


@pytest.mark.parametrize(("delay", "expected"), [(20, ["Trim codes"]), (1500, [])])
def test_a_bug_that_starts_in_earnest_long_after_the_release_needs_a_firmer_tie(named, delay, expected):
    history = history_of(PYTHON, ("Trim codes", {PRICING: ("(cart.code)", "(cart.code.strip())")}))
    trace = python_trace(history, "TypeError: bad operand", TOTAL, (PRICING, "total_of", "coupon.amount"))
    assert named(history, trace, delay=delay) == expected


@pytest.mark.parametrize("line", ["total(items) {", "async total(items) {", "void total(int a) {"])
def test_a_method_with_no_modifier_is_a_function(line):
    assert defined_in(line) == "total"
