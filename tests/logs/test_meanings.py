import pytest

from rootcall.core.diagnosis import CAUSES, Role
from rootcall.core.records import LogLine
from rootcall.logs import address_in, meaning_of, record_of, signature_of, technology_in
from rootcall.logs.signatures import matches_in, signatures
from rootcall.technologies import in_use

OWN = "own"


def meaning(message, service="cart"):
    return meaning_of(record_of(LogLine(0, service, message)))


@pytest.mark.parametrize(
    ("message", "name", "whose"),
    [
        ("ERROR dial tcp 10.0.0.7:5432: connect: connection refused", "refused", ("10.0.0.7:5432", "postgres")),
        ('ERROR Get "http://tax:80/a": context deadline exceeded', "slow_reply", ("tax:80", None)),
        ("ERROR dial tcp: lookup tax on 10.96.0.10:53: no such host", "dns", ("tax", None)),
        ("Error: getaddrinfo ENOTFOUND tax.internal", "dns", ("tax.internal", None)),
        ('ERROR Post "https://pay.example": x509: certificate has expired', "certificate", ("pay.example", None)),
        ("ERROR tax-api responded with 503", "upstream", ("tax-api", None)),
        ("ReplyError: OOM command not allowed when used memory > 'maxmemory'.", "memory", (None, "redis")),
        ("ERROR pq: sorry, too many clients already", "connections", (None, "postgres")),
        ("[7] FATAL:  sorry, too many clients already", "connections", OWN),
        ("[7] ERROR S: login failed: FATAL: sorry, too many clients already", "connections", (None, "postgres")),
        ("[7] WARNING C-0x5: a/a@10.0.0.1:5000 pooler error: query_wait_timeout", "pool", OWN),
        ("[7] LOG:  process 7 still waiting for ShareLock on transaction 9 after 1000.1 ms", "lock", OWN),
        ("java.sql.SQLException: Lock wait timeout exceeded; try restarting", "lock", (None, "mysql")),
        ("ERROR Error 1040: Too many connections", "connections", (None, "mysql")),
        ("ERROR HikariPool-1 - Connection is not available, request timed out after 30000ms.", "pool", OWN),
        ("PHP Fatal error:  Allowed memory size of 134217728 bytes exhausted", "memory", OWN),
        ("ERROR write /data/a: no space left on device", "disk", OWN),
        ("ERROR rpc error: code = Internal desc = write /data/a: no space left on device", "disk", (None, None)),
        ('ERROR pq: password authentication failed for user "cart"', "credentials", OWN),
        ("ERROR kafka: client has run out of available brokers to talk to", "refused", (None, "kafka")),
        ("ERROR es_rejected_execution_exception: rejected execution", "busy", (None, "elasticsearch")),
        ("MongoServerSelectionError: connect ECONNREFUSED 10.0.0.9:27017", "refused", ("10.0.0.9:27017", "mongodb")),
        ("[WARNING] (8) : Server app/b2 is DOWN, reason: Layer4 timeout", "refused", ("b2", None)),
        (
            "[error] 7#7: *1 upstream timed out (110: Connection timed out) while reading response header from "
            'upstream, client: 10.0.0.1, upstream: "http://10.0.0.7:81/a", host: "shop:80"',
            "slow_reply",
            ("10.0.0.7:81", None),
        ),
        ("ERROR Connection to rates-db:5432 refused. Check the port.", "refused", ("rates-db:5432", "postgres")),
        ("ERROR HGET cart:42; UnableToConnect on kv:6379/Interactive", "refused", ("kv:6379", "redis")),
        ("ERROR connection to the host sql, port 1433 has failed: Connection refused", "refused", ("sql:1433", None)),
        ('[error] 7#7: *1 open() "/www/a" failed (13: Permission denied), client: 10.0.0.1', "permission", OWN),
        ("ERROR [1040] Too many connections (Host: db, Port: 3306)", "connections", ("db:3306", "mysql")),
        ("ERROR kv-1:6379 connection refused, falling back to kv-2:6379", "refused", ("kv-1:6379", "redis")),
        ('[crit] 7#7: *1 open() "/t/1" failed (2: No such file or directory), client: 10.0.0.1', "missing_file", OWN),
        ("variable TOKEN is not set", "missing_setting", OWN),
        ('INFO "GET /a HTTP/1.1" 429 9', "rate_limit", OWN),
        ("TypeError: Cannot read properties of undefined (reading 'id')", "bug", OWN),
    ],
)
def test_an_error_has_a_kind_and_an_owner(message, name, whose):
    found = meaning(message)
    assert (found.signature.name, OWN if found.own else (found.address, found.technology)) == (name, whose)


def test_the_client_library_in_a_trace_names_the_technology():
    found = meaning(
        "ERROR no\nTraceback (most recent call last):\n"
        '  File "/venv/pika/adapters/io.py", line 1, in connect\nConnectionRefusedError: [Errno 111] Connection refused'
    )
    assert (found.own, found.technology) == (False, "rabbitmq")


def test_a_server_that_turns_a_client_away_has_no_fault_of_its_own():
    assert meaning('[7] FATAL:  password authentication failed for user "a"', "db").role is Role.SYMPTOM


@pytest.mark.parametrize(
    "message", ["INFO retrying after connection refused", "java -XX:+HeapDumpOnOutOfMemoryError", "ERROR showroom"]
)
def test_calm_lines_and_parts_of_words_mean_nothing(message):
    assert meaning(message) is None


@pytest.mark.parametrize(
    "message", ["INFO Configuration reloaded", "INFO Applying migration 0042", "INFO Starting cart version 2.1"]
)
def test_a_reload_a_migration_and_a_release_are_changes(message):
    assert meaning(message).role is Role.CHANGE


def test_every_phrase_finds_its_own_row_and_every_cause_is_known():
    for signature, phrases in signatures():
        assert signature.cause is None or signature.cause in CAUSES | in_use().by_name["postgres"].causes
        for phrase in phrases:
            text = phrase.replace(" * .", " some thing.").replace(" * ", " some thing ").replace("#", "7")
            assert signature in [match.signature for match in matches_in(text)], phrase


def test_a_refused_login_is_believed_before_the_failed_connection_that_it_causes():
    assert signature_of("connection refused: Access denied for user 'a'").name == "credentials"


@pytest.mark.parametrize("text", ["at cart.py:120", "at 2026-03-01T03:00:00", "request from 10.0.0.1:5000", "code:14"])
def test_what_only_looks_like_an_address_is_none(text):
    assert address_in(text) is None


def test_a_technology_is_named_by_whole_words():
    assert [technology_in(text) for text in ("JedisException", "redistribute", "db:3306")] == ["redis", None, "mysql"]
