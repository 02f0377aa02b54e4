"""Which calls logs show, and which they only seem to."""

import json
import random

import pytest

from rootcall.core.entities import Entity
from rootcall.core.records import LogLine
from rootcall.core.telemetry import Telemetry
from rootcall.logs import records_of
from rootcall.triage.graph import Graph
from rootcall.triage.logged_calls import logged_calls
from rootcall.triage.system_map import SystemMap
from tests.support.scenes import NOW, question, thing

ENTITIES = (
    Entity(subject=thing("api")),
    Entity(subject=thing("edge")),
    Entity(subject=thing("billing"), aliases=("10.0.0.7:8080",)),
    Entity(subject=thing("cache"), technology="redis"),
    Entity(subject=thing("db"), technology="postgres", aliases=("127.0.0.1:5433",)),
)
POOLER = Entity(subject=thing("pool"), technology="pgbouncer")
RAISED = 'ERROR failed\nTraceback (most recent call last):\n  File "/app/a.py", line 7, in get\n{}'
BALANCED = '10.1.1.1:4000 [01/Jan/2030:10:00:00.000] front {} 0/0/0/9/9 200 13 - - ---- 1/1/0/0/0 0/0 "GET / HTTP/1.1"'


def calls(*lines, entities=ENTITIES, known=()):
    """Each as `caller>callee`, with `?` after a guess and `!` after what is not on the map."""
    system = SystemMap(Telemetry(entities=entities), [], question())
    records = records_of(LogLine(time=NOW, service=service, message=message) for service, message in lines)
    return {
        f"{call.caller}>{call.callee}{'?' if call.guess else ''}{'' if call.on_map else '!'}"
        for call in logged_calls(records, system, Graph(known))
    }


@pytest.mark.parametrize(
    ("line", "callee"),
    [
        (BALANCED.format("billing/b1"), "billing"),
        ('10.1.1.1 - - "GET /pay HTTP/1.1" 200 5 upstream_addr="10.0.0.7:8080"', "billing"),
        (json.dumps({"status": 200, "path": "/pay", "upstream_host": "billing.shop.svc:80"}), "billing"),
        (json.dumps({"level": "info", "msg": "done", "peer.service": "billing"}), "billing"),
        ('INFO HTTP Request: GET http://billing:8080/v1/pay "HTTP/1.1 200 OK"', "billing"),
        ("INFO Connected to redis://:secret@localhost:7000/0", "cache"),
        ("INFO Connected to PostgreSQL", "db"),
        ("INFO connecting to database at 127.0.0.1:5433", "db"),
        ("ERROR call to billing failed", "billing"),
        ("ERROR call to billing failed: rpc error: code = 13 dial tcp cache:6379: connection refused", "billing"),
        ("ERROR dial tcp 10.0.0.7:8080: connect: connection refused", "billing"),
        (RAISED.format("redis.exceptions.ResponseError: WRONGTYPE"), "cache"),
        ("INFO Connected to redis://sessions.example.net:6379", "cache?"),
        ("INFO Connected to amqp://broker.example.net:5672", "broker.example.net!"),
        (RAISED.format("pymongo.errors.AutoReconnect: connection closed"), "mongodb!"),
    ],
)
def test_a_line_shows_whom_its_writer_calls(line, callee):
    assert calls(("api", line)) == {f"api>{callee}"}


@pytest.mark.parametrize(
    "line",
    [
        BALANCED.format("front/<NOSRV>"),
        "INFO Listening on http://0.0.0.0:8080",
        "INFO client 10.0.0.7:8080 connected to billing",
        "INFO Received request to billing",
        "INFO calling handler",
        "INFO billing address was updated",
        "INFO see https://docs.example.net/setup",
        '10.0.0.7 - - "GET /pay HTTP/1.1" 200 5 "http://edge/" "curl"',
        json.dumps({"level": "info", "msg": "served", "peer": "10.0.0.7:8080", "downstream": "edge"}),
        "ERROR rpc error: code = Internal desc = dial tcp cache:6379: connection refused",
    ],
)
def test_a_line_that_only_mentions_another_shows_no_call(line):
    assert calls(("api", line)) == set()


def test_a_client_library_cannot_tell_a_pooler_from_its_database():
    raised = ("api", RAISED.format("psycopg2.OperationalError: server closed the connection unexpectedly"))
    assert calls(raised) == {"api>db"}
    assert calls(raised, entities=(*ENTITIES, POOLER)) == {"api>pool?"}


def test_software_that_several_entities_run_names_none_of_them():
    other = Entity(subject=thing("sessions"), technology="redis")
    assert calls(("api", "INFO Connected to Redis"), entities=(*ENTITIES, other)) == set()


def test_an_error_that_a_callee_may_have_passed_up_is_only_the_callees():
    refused = "ERROR dial tcp cache:6379: connection refused"
    assert calls(("edge", refused), ("api", refused), known=[("edge", "api")]) == {"api>cache"}


def test_an_error_does_not_turn_a_known_call_around():
    assert calls(("api", "ERROR dial tcp edge:80: connection refused"), known=[("edge", "api")]) == set()


def test_any_line_gives_calls_between_two_different_things():
    words = [
        "ERROR",
        "INFO",
        "connected to",
        "calling",
        "redis://",
        "billing",
        ":8080",
        "api",
        "@",
        "/",
        '"',
        "\n",
        "-",
    ]
    chance = random.Random(0)
    lines = [("api", chance.choice(["", " "]).join(chance.choices(words, k=8))) for _ in range(1500)]
    found = calls(*lines)
    assert "api>billing" in found
    assert not found & {"api>api", "api>api?", "api>!"}
