"""The tables of a case."""

from sqlalchemy import JSON, BigInteger, Column, Double, Index, Integer, LargeBinary, String, Table, Text

from rootcall.store.schema import case_key, metadata

settings = Table(
    "settings", metadata, Column("name", String(64), primary_key=True), Column("value", Text, nullable=False)
)

cases = Table(
    "cases",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("created", Double, nullable=False),
    Column("status", String(16), nullable=False),
    Column("kind", String(16), nullable=False),
    Column("fingerprint", String(64), nullable=False),
    Column("signal", JSON, nullable=False),
    Column("window_start", Double, nullable=False),
    Column("window_end", Double, nullable=False),
    Column("model", Text),
    Column("prompt_version", String(32)),
    Column("usage", JSON, nullable=False),
    Column("report", JSON),
    Column("last_evidence", Integer, nullable=False),
    Column("last_event", Integer, nullable=False),
    Column("last_message", Integer, nullable=False),
    Column("terms", JSON),
    Column("namespace", Text),
    Column("run_id", Text),
    Column("outcome", String(16)),
    Column("gist", JSON),  # what a list shows, so that it need not parse reports
    Column("words", Text),  # the start of what a search looks in
    Column("predecessor", String(32)),
    Column("leader", String(32)),
    Column("repeats", Integer, nullable=False, server_default="0"),
    Column("resolved", Double),
    Column("feedback", JSON),
    Column("evidence_bytes", BigInteger, nullable=False, server_default="0"),
    Column("evidence_since", Double),  # null once the evidence has expired, or if it never will
    Column("expired", Double),
    Column("caveat", Text),
    Column("next_step", String(16)),  # of its investigation; null if that is over, or if it has none
    Column("owner", String(64)),  # the process that works on it, unless a workflow does
    Index("cases_by_owner", "owner"),
    Index("cases_by_age", "created"),
    Index("cases_by_words", "created", "id", "kind", "words"),
    *(Index(f"cases_by_{name}", name, "created") for name in ("status", "kind", "namespace", "run_id", "outcome")),
    Index("cases_by_leader", "leader"),
    Index("cases_by_evidence_age", "evidence_since"),
    Index("cases_by_fingerprint", "fingerprint"),
)

# What a search looks in besides `cases.words`. A part is `case` or `review`.
search_texts = Table(
    "search_texts",
    metadata,
    case_key(),
    Column("part", String(16), primary_key=True),
    Column("text", Text, nullable=False),
)

evidence = Table(
    "evidence",
    metadata,
    case_key(),
    Column("number", Integer, primary_key=True),
    Column("header", JSON, nullable=False),
    Column("shape", String(16), nullable=False),
    Column("data", LargeBinary, nullable=False),
)

events = Table(
    "events",
    metadata,
    case_key(),
    Column("number", Integer, primary_key=True),
    Column("time", Double, nullable=False),
    Column("kind", String(32), nullable=False),
    Column("text", Text, nullable=False),
    Column("details", JSON, nullable=False),
)

messages = Table(
    "messages",
    metadata,
    case_key(),
    Column("number", Integer, primary_key=True),
    Column("role", String(32), nullable=False),
    Column("body", JSON, nullable=False),
)

# What one step of a case leaves for the next: gathered telemetry, the scratchpad's state.
states = Table(
    "states",
    metadata,
    case_key(),
    Column("name", String(32), primary_key=True),
    Column("data", LargeBinary, nullable=False),
)
