# ruff: noqa: E501
"""An order API: Flask, SQLAlchemy and gunicorn."""

from .scenario import Application, Commit, Scenario, add, edit, files

VIEWS, STORE, PRICING, DB = (f"orders/{name}.py" for name in ("views", "store", "pricing", "db"))
FILES = files("""
-- requirements.txt --
Flask==3.0.2
SQLAlchemy==2.0.27
gunicorn==21.2.0
psycopg2-binary==2.9.9
-- gunicorn.conf.py --
wsgi_app = "orders.views:app"
bind = "0.0.0.0:8000"
accesslog = "-"
workers = 4
threads = 4
keepalive = 5
-- migrations/0011_orders.sql --
CREATE TABLE orders (id bigserial PRIMARY KEY, customer_id bigint NOT NULL, total numeric, state text, placed timestamptz DEFAULT now());
CREATE TABLE coupons (code text PRIMARY KEY, percent int NOT NULL, campaign text);
-- orders/db.py --
import os

from sqlalchemy import create_engine, text

engine = create_engine(os.environ["DATABASE_URL"], pool_size=5, max_overflow=2, pool_timeout=3)


def query(sql, **params):
    with engine.begin() as connection:
        return connection.execute(text(sql), params).all()
-- orders/store.py --
from orders.db import query


def find_coupon(code):
    rows = query("SELECT * FROM coupons WHERE code = :code", code=code)
    return rows[0] if rows else None


def save_order(customer, total):
    sql = "INSERT INTO orders (customer_id, total) VALUES (:customer, :total) RETURNING id"
    return query(sql, customer=customer, total=total)[0].id


def recent_orders(customer):
    sql = "SELECT id, total, state FROM orders WHERE customer_id = :customer ORDER BY id DESC LIMIT 50"
    return [row._asdict() for row in query(sql, customer=customer)]
-- orders/pricing.py --
from decimal import Decimal


def subtotal(items):
    amount = Decimal(0)
    for item in items:
        amount += Decimal(item["price"]) * item["quantity"]
    return amount


def total(items, coupon):
    amount = subtotal(items)
    if coupon:
        amount -= amount * coupon.percent / 100
    shipping = 0 if amount >= 50 else Decimal("4.90")
    return round(amount + shipping, 2)
-- orders/views.py --
from flask import Flask, request

from orders import pricing, store

app = Flask(__name__)


@app.post("/orders")
def place_order():
    body = request.get_json()
    coupon = store.find_coupon(body.get("coupon"))
    total = pricing.total(body["items"], coupon)
    order = store.save_order(body["customer"], total)
    return {"id": order, "total": total}, 201


@app.get("/customers/<int:customer>/orders")
def list_orders(customer):
    orders = store.recent_orders(customer)
    return {"orders": orders}


@app.get("/health")
def health():
    return "ok"
""")
HARMLESS = (
    edit(
        "Rewrite the subtotal calculation",
        PRICING,
        '    amount = Decimal(0)\n    for item in items:\n        amount += Decimal(item["price"]) * item["quantity"]\n    return amount\n',
        '    return sum((Decimal(item["price"]) * item["quantity"] for item in items), Decimal(0))\n',
    ),
    edit(
        "Explain how a coupon applies",
        PRICING,
        "def total(items, coupon):\n",
        'def total(items, coupon):\n    """The coupon, which may be None, comes off before shipping is added."""\n',
    ),
    edit("Raise shipping to 5.20", PRICING, '"4.90"', '"5.20"'),
    edit("Return a count with the order list", VIEWS, '{"orders": orders}', '{"orders": orders, "count": len(orders)}'),
    edit(
        "Fix crash on an empty order",
        VIEWS,
        "    body = request.get_json()\n",
        '    body = request.get_json()\n    if not body.get("items"):\n        return {"error": "no items"}, 400\n',
    ),
    edit("Show fewer recent orders", STORE, "LIMIT 50", "LIMIT 25"),
    edit("Simplify the coupon lookup", STORE, "rows[0] if rows else None", "next(iter(rows), None)"),
    edit(
        "Shorten a name in the query helper",
        DB,
        "as connection:\n        return connection.",
        "as conn:\n        return conn.",
    ),
    edit("Bump SQLAlchemy to 2.0.28", "requirements.txt", "2.0.27", "2.0.28"),
    edit("Keep connections open longer than the load balancer", "gunicorn.conf.py", "keepalive = 5", "keepalive = 65"),
    add("Drop the legacy baskets table", "migrations/0012_drop_baskets.sql", "DROP TABLE IF EXISTS baskets;\n"),
)


def access(request, status):
    return f'10.2.0.14 - - [<clf>] "{request} HTTP/1.1" {status} <ms> "-" "storefront/5.1"'


def failure(path, method, trace):
    return (
        f"""[<asctime>] ERROR in app: Exception on {path} [{method}]
Traceback (most recent call last):
  File "{SITE}/flask/app.py", line 1463, in wsgi_app
    response = self.full_dispatch_request()
  File "{SITE}/flask/app.py", line 870, in full_dispatch_request
    rv = self.dispatch_request()
  File "{SITE}/flask/app.py", line 855, in dispatch_request
    return self.ensure_sync(self.view_functions[rule.endpoint])(**view_args)  # type: ignore[no-any-return]
{trace}""",
        access(f"{method} {path}", 500),
    )


SITE, LIST = "/usr/local/lib/python3.10/site-packages", "/customers/<id>/orders"
LISTING = "@ views.py list_orders | recent_orders(\n@ store.py recent_orders | query("
CONNECTING = f"""@ db.py query | engine.begin()
  File "/usr/local/lib/python3.10/contextlib.py", line 135, in __enter__
    return next(self.gen)
  File "{SITE}/sqlalchemy/engine/base.py", line 3233, in begin
    with self.connect() as conn:"""
ORDERS = Application(
    "orders", "python", FILES, HARMLESS,
    startup="[2026-03-01 03:00:00 +0000] [1] [INFO] Starting gunicorn 21.2.0",
    usual={"place": access("POST /orders", 201), "list": access(f"GET {LIST}", 200), "health": access("GET /health", 200)},
    noise=failure("/orders", "POST", "@ views.py place_order | save_order(\nKeyError: 'customer'")[0],
)  # fmt: skip
SCENARIOS = (
    Scenario(
        "python-optional-coupon", ORDERS, "A new rule reads the coupon, which most orders do not have.", 9,
        edit("Free shipping for the spring campaign", PRICING, "0 if amount >= 50 else", '0 if amount >= 50 or coupon.campaign == "spring" else'),
        failure("/orders", "POST", "@ views.py place_order | pricing.total(\n@ pricing.py total | shipping = \nAttributeError: 'NoneType' object has no attribute 'campaign'"),
        later=(edit("Name the free shipping threshold", PRICING, "amount >= 50", "amount >= FREE_FROM", "import Decimal\n", "import Decimal\n\nFREE_FROM = 50\n"),),
    ),
    Scenario(
        "python-renamed-column", ORDERS, "A migration renames a column that one query still selects.", 17,
        Commit("Align names with the warehouse schema", {
            "migrations/0013_names.sql": "ALTER TABLE orders RENAME COLUMN state TO status;\nALTER TABLE orders RENAME COLUMN placed TO placed_at;\n",
            "reports/daily.sql": "SELECT placed_at::date, status, count(*) FROM orders GROUP BY 1, 2;\n",
        }),
        failure(LIST, "GET", f"""{LISTING}
@ db.py query | .execute(
  File "{SITE}/sqlalchemy/engine/default.py", line 924, in do_execute
    cursor.execute(statement, parameters)
sqlalchemy.exc.ProgrammingError: (psycopg2.errors.UndefinedColumn) column "state" does not exist
LINE 1: SELECT id, total, state FROM orders WHERE customer_id = <id>...
                          ^
(Background on this error at: https://sqlalche.me/e/20/f405)"""),
        stops=("list",),
    ),
    Scenario(
        "python-threads-outgrow-pool", ORDERS, "One process with 48 threads now shares one pool of seven connections.", 13,
        edit("Use less memory per pod", "gunicorn.conf.py", "workers = 4\nthreads = 4", "workers = 1\nthreads = 48"),
        failure(LIST, "GET", f"""{LISTING}
{CONNECTING}
  File "{SITE}/sqlalchemy/pool/impl.py", line 168, in _do_get
    raise exc.TimeoutError(
sqlalchemy.exc.TimeoutError: QueuePool limit of size 5 overflow 2 reached, connection timed out, timeout 3.00 (Background on this error at: https://sqlalche.me/e/20/3o7r)"""),
        delay=70,
    ),
    Scenario(
        "python-database-down", ORDERS, "The database went down four minutes after the release.", 12, None,
        (
            *failure(LIST, "GET", f"""{LISTING}
{CONNECTING}
  File "{SITE}/psycopg2/__init__.py", line 122, in connect
    conn = _connect(dsn, connection_factory=connection_factory, **kwasync)
sqlalchemy.exc.OperationalError: (psycopg2.OperationalError) connection to server at "orders-db" (10.2.8.5), port 5432 failed: FATAL:  the database system is in recovery mode

(Background on this error at: https://sqlalche.me/e/20/e3q8)"""),
            access("POST /orders", 500),
        ),
        decoys=(edit("Document the query helper", DB, "def query(sql, **params):\n", 'def query(sql, **params):\n    """Runs one statement in its own transaction."""\n'),),
        stops=("place", "list", "noise"), delay=240,
    ),
)  # fmt: skip
