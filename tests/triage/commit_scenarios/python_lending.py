# ruff: noqa: E501
"""Loans at a city's libraries: Flask, psycopg2 and Redis on Python 3.10."""

from .scenario import Application, Commit, Scenario, add, edit, files

VIEWS, DB, CACHE, MEMBERS, CATALOG, LOANS, PERIODS = (
    f"lending/{name}.py" for name in ("views", "db", "cache", "members", "catalog", "loans", "periods")
)
FILES = files("""
-- requirements.txt --
Flask==3.0.3
gunicorn==22.0.0
psycopg2-binary==2.9.9
redis==5.0.4
-- migrations/001_start.sql --
CREATE TABLE members (id serial PRIMARY KEY, name text NOT NULL, tier text NOT NULL, owed numeric(6, 2) NOT NULL DEFAULT 0);
CREATE TABLE copies (id serial PRIMARY KEY, isbn text NOT NULL, branch text NOT NULL, state text NOT NULL);
CREATE TABLE loans (id serial PRIMARY KEY, member_id int NOT NULL, copy_id int NOT NULL, due date NOT NULL, returned date);
-- lending/db.py --
import os

from psycopg2.extras import RealDictCursor
from psycopg2.pool import ThreadedConnectionPool

POOL = ThreadedConnectionPool(2, 12, os.environ["DATABASE_URL"])


def query(sql, *values):
    connection = POOL.getconn()
    try:
        with connection, connection.cursor(cursor_factory=RealDictCursor) as cursor:
            cursor.execute(sql, values)
            return cursor.fetchall()
    finally:
        POOL.putconn(connection)
-- lending/cache.py --
import json
import os

import redis

CLIENT = redis.Redis.from_url(os.environ["REDIS_URL"])
TTL = 60


def remember(key, load):
    if stored := CLIENT.get(key):
        return json.loads(stored)
    value = load()
    text = json.dumps(value)
    CLIENT.set(key, text, ex=TTL)
    return value
-- lending/members.py --
from lending.db import query

LIMITS = {"child": 5, "adult": 15}


def summary(member):
    (row,) = query("SELECT id, name, tier FROM members WHERE id = %s", member)
    return {**row, "limit": LIMITS.get(row["tier"], 5)}
-- lending/catalog.py --
from lending.db import query


def on_shelf(isbn):
    rows = query("SELECT id, branch, state FROM copies WHERE isbn = %s", isbn)
    return [row for row in rows if row["state"] == "shelved"]
-- lending/periods.py --
from datetime import date, timedelta

LOAN_DAYS = 21


def due_date():
    return date.today() + timedelta(days=LOAN_DAYS)


def return_date(book_drop):
    today = date.today()
    return today
-- lending/loans.py --
from lending import periods
from lending.db import query


def lend(member, copy):
    due = periods.due_date()
    (loan,) = query("INSERT INTO loans (member_id, copy_id, due) VALUES (%s, %s, %s) RETURNING id, due", member, copy, due)
    return loan


def close(loan, book_drop):
    returned = periods.return_date(book_drop)
    (row,) = query("UPDATE loans SET returned = %s WHERE id = %s RETURNING due", returned, loan)
    late = max((returned - row["due"]).days, 0)
    return {"id": loan, "days_late": late}
-- lending/views.py --
from functools import partial

from flask import Flask, request

from lending import cache, catalog, loans, members

app = Flask("lending")


@app.get("/members/<int:member>")
def profile(member):
    return cache.remember(f"member:{member}", partial(members.summary, member))


@app.get("/titles/<isbn>")
def availability(isbn):
    copies = catalog.on_shelf(isbn)
    answer = {"isbn": isbn, "available": len(copies)}
    answer["branches"] = list({copy["branch"] for copy in copies})
    return answer


@app.post("/loans")
def borrow():
    body = request.get_json()
    return loans.lend(body["member"], body["copy"]), 201


@app.post("/loans/<int:loan>/return")
def hand_back(loan):
    book_drop = request.args.get("via") == "drop"
    return loans.close(loan, book_drop)
""")

SORT = edit("List branches alphabetically", VIEWS, 'list({copy["branch"]', 'sorted({copy["branch"]')
HEALTH = edit(
    "Add a liveness endpoint",
    VIEWS,
    'Flask("lending")\n',
    'Flask("lending")\n\n\n@app.get("/healthz")\ndef healthz():\n    return {"ok": True}\n',
)
TTL = edit("Keep cached JSON for 45 seconds", CACHE, "TTL = 60", "TTL = 45")
RENAME = edit(
    "Rework how cache hits are read",
    CACHE,
    "if stored := CLIENT.get(key):",
    "stored = CLIENT.get(key)\n    if stored is not None:",
)
NAME = edit(
    "Name our connections in Postgres", DB, '["DATABASE_URL"])', '["DATABASE_URL"], application_name="lending")'
)
DAYS = edit("Extend loans to 28 days", PERIODS, "LOAN_DAYS = 21", "LOAN_DAYS = 28")
RETURNING = edit("Tell the desk which copy was lent", LOANS, "RETURNING id, due", "RETURNING id, copy_id, due")
INDEX = add(
    "Index loans by member",
    "migrations/002_loans_member.sql",
    "CREATE INDEX CONCURRENTLY loans_member ON loans (member_id);\n",
)
HARMLESS = (
    edit("Let students borrow twenty books", MEMBERS, '"adult": 15', '"adult": 15, "student": 20'),
    edit("Bump gunicorn to 23.0.0", "requirements.txt", "gunicorn==22.0.0", "gunicorn==23.0.0"),
    edit("Bump psycopg2 to 2.9.10", "requirements.txt", "binary==2.9.9", "binary==2.9.10"),
    edit("Order copies by id", CATALOG, "WHERE isbn = %s", "WHERE isbn = %s ORDER BY id"),
    edit("Fix book drop detection for old kiosks", VIEWS, '== "drop"', 'in ("drop", "DROP")'),
    edit("Quick fix: more database connections", DB, "Pool(2, 12", "Pool(2, 16"),
    add("Add a table for reading groups", "migrations/003_groups.sql", "CREATE TABLE reading_groups (id serial PRIMARY KEY, name text NOT NULL);\n"),
    add("Test the due date", "tests/test_periods.py", "from datetime import date\n\nfrom lending import periods\n\n\ndef test_due_date():\n    assert periods.due_date() > date.today()\n"),
    add("Script to export overdue loans", "scripts/overdue.py", 'import json\n\nfrom lending.db import query\n\nprint(json.dumps(query("SELECT * FROM loans WHERE returned IS NULL AND due < now()"), default=str))\n'),
)  # fmt: skip
SITE = "/usr/local/lib/python3.10"


def access(method, path, status):
    return f'10.4.0.9 - - [<clf>] "{method} {path} HTTP/1.1" {status} {265 if status == 500 else 112} "-" "desk/4.1"'


def library(*frames):
    return "\n".join(f'  File "{SITE}/{path}", line {line}, in {name}\n    {code}' for path, line, name, code in frames)


FLASK = library(
    ("site-packages/flask/app.py", 1473, "wsgi_app", "response = self.full_dispatch_request()"),
    ("site-packages/flask/app.py", 882, "full_dispatch_request", "rv = self.handle_user_exception(e)"),
    ("site-packages/flask/app.py", 880, "full_dispatch_request", "rv = self.dispatch_request()"),
    ("site-packages/flask/app.py", 865, "dispatch_request", "return self.ensure_sync(self.view_functions[rule.endpoint])(**view_args)  # type: ignore[no-any-return]"),
)  # fmt: skip
EXECUTE = "@ db.py query | cursor.execute\n" + library(
    ("site-packages/psycopg2/extras.py", 236, "execute", "return super().execute(query, vars)")
)


def failure(method, path, *lines):
    head = f"[<asctime>] ERROR in app: Exception on {path} [{method}]\nTraceback (most recent call last):"
    return "\n".join((head, FLASK, *lines)), access(method, path, 500)


APP = Application(
    "lending", "python", FILES, HARMLESS,
    startup="[<seconds> +0000] [1] [INFO] Listening at: http://0.0.0.0:8000 (1)",
    usual={
        "profile": access("GET", "/members/<id>", 200),
        "title": access("GET", "/titles/97801404<id>", 200),
        "borrow": access("POST", "/loans", 201),
        "return": access("POST", "/loans/<id>/return", 200),
        "drop": access("POST", "/loans/<id>/return?via=drop", 200),
    },
    noise=failure("POST", "/loans", "@ views.py borrow | loans.lend", "KeyError: 'copy'")[0],
)  # fmt: skip

SCENARIOS = (
    Scenario(
        "lending-decimal-in-cache-c", APP, "A numeric column joins a summary that the cache stores as JSON.", 16,
        edit("Show members what they owe", MEMBERS, "id, name, tier FROM", "id, name, tier, owed FROM"),
        failure(
            "GET", "/members/<id>", "@ views.py profile | cache.remember", "@ cache.py remember | json.dumps",
            library(
                ("json/__init__.py", 231, "dumps", "return _default_encoder.encode(obj)"),
                ("json/encoder.py", 199, "encode", "chunks = self.iterencode(o, _one_shot=True)"),
                ("json/encoder.py", 257, "iterencode", "return _iterencode(o, 0)"),
                ("json/encoder.py", 179, "default", "raise TypeError(f'Object of type {o.__class__.__name__} '"),
            ),
            "TypeError: Object of type Decimal is not JSON serializable",
        ),
        decoys=(TTL, HEALTH), stops=("profile",), delay=40,
    ),
    Scenario(
        "lending-generator-length-c", APP, "A function now yields, and its caller takes the length.", 9,
        edit(
            "Count copies on the sorting trolley as available", CATALOG,
            '    return [row for row in rows if row["state"] == "shelved"]',
            '    for row in rows:\n        if row["state"] in ("shelved", "trolley"):\n            yield row',
        ),
        failure("GET", "/titles/97801404<id>", "@ views.py availability | len(copies)", "TypeError: object of type 'generator' has no len()"),
        decoys=(SORT,), stops=("title",),
    ),
    Scenario(
        "lending-required-column-c", APP, "A migration leaves a required column with no default, which inserts do not fill.", 22,
        add(
            "Prepare for reports by desk and kiosk", "migrations/004_channel.sql",
            "ALTER TABLE loans ADD COLUMN channel text NOT NULL DEFAULT 'desk';\nALTER TABLE loans ALTER COLUMN channel DROP DEFAULT;\n",
        ),
        failure(
            "POST", "/loans", "@ views.py borrow | loans.lend", "@ loans.py lend | INSERT INTO", EXECUTE,
            'psycopg2.errors.NotNullViolation: null value in column "channel" of relation "loans" violates not-null constraint',
            "DETAIL:  Failing row contains (<id>, <id>, <id>, 2026-03-22, null, null).",
        ),
        decoys=(RETURNING, INDEX, NAME), stops=("borrow",),
    ),
    Scenario(
        "lending-day-before-the-first-c", APP, "Yesterday is worked out by lowering the day, on the first of a month.", 12,
        edit(
            "Do not fine books left in the drop overnight", PERIODS,
            "    return today\n", "    if book_drop:\n        return today.replace(day=today.day - 1)\n    return today\n",
        ),
        failure(
            "POST", "/loans/<id>/return", "@ views.py hand_back | loans.close", "@ loans.py close | periods.return_date",
            "@ periods.py return_date | today.replace", "ValueError: day is out of range for month",
        ),
        decoys=(DAYS, RETURNING), stops=("drop",), delay=70,
    ),
    Scenario(
        "lending-unbound-fine-c", APP, "A variable is set only for late returns, and read for all.", 28,
        Commit("Print the fine on the return slip", {
            LOANS: ('    return {"id": loan, "days_late": late}', '    if late:\n        fine = fines.cents(late)\n    return {"id": loan, "days_late": late, "fine": fine}', "import periods", "import fines, periods"),
            "lending/fines.py": "def cents(days):\n    return min(days * 20, 1000)\n",
        }),
        (
            *failure(
                "POST", "/loans/<id>/return", "@ views.py hand_back | loans.close", '@ loans.py close | return {"id"',
                "UnboundLocalError: local variable 'fine' referenced before assignment",
            ),
        ),
        decoys=(DAYS, SORT, RETURNING),
        later=(edit("Say on the slip when the book was due", LOANS, '{"id": loan, ', '{"id": loan, "due": row["due"], '),),
        stops=("drop",),
    ),
    Scenario(
        "lending-redis-failover-c", APP, "Redis failed over, and the old primary now refuses writes.", 14, None,
        failure(
            "GET", "/members/<id>", "@ views.py profile | cache.remember", "@ cache.py remember | CLIENT.set",
            library(
                ("site-packages/redis/commands/core.py", 2342, "set", 'return self.execute_command("SET", *pieces, **options)'),
                ("site-packages/redis/client.py", 543, "execute_command", "return conn.retry.call_with_retry("),
                ("site-packages/redis/retry.py", 46, "call_with_retry", "return do()"),
                ("site-packages/redis/client.py", 544, "<lambda>", "lambda: self._send_command_parse_response("),
                ("site-packages/redis/client.py", 520, "_send_command_parse_response", "return self.parse_response(conn, command_name, **options)"),
                ("site-packages/redis/client.py", 560, "parse_response", "response = connection.read_response()"),
                ("site-packages/redis/connection.py", 536, "read_response", "raise response"),
            ),
            "redis.exceptions.ReadOnlyError: You can't write against a read only replica.",
        ),
        decoys=(RENAME, TTL, HEALTH), stops=("profile",), delay=150,
    ),
)  # fmt: skip
