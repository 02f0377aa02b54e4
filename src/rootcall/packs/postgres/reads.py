"""Every read of a server. A member of `pg_monitor` may run them all, and none reads a table's rows."""

from collections import Counter, defaultdict
from typing import Literal, TypeAlias

from psycopg.errors import FeatureNotSupported, InsufficientPrivilege, ObjectNotInPrerequisiteState, UndefinedFunction
from psycopg.sql import SQL, Identifier

from rootcall.packs.postgres.server import Row, Session
from rootcall.packs.postgres.statements import shape
from rootcall.plugin import BackendError

Cost: TypeAlias = Literal["total", "mean", "calls"]

MOST_ROWS = 10
IDLE = ("idle in transaction", "idle in transaction (aborted)")
PREPARED = 0  # the pid by which `pg_blocking_pids` names any prepared transaction

_SERVER = """
SELECT split_part(current_setting('server_version'), ' ', 1) AS version,
       CASE WHEN pg_is_in_recovery() THEN 'replica' ELSE 'primary' END AS role,
       (SELECT system_identifier::text FROM pg_control_system()) AS system,
       extract(epoch FROM pg_postmaster_start_time())::float8 AS started,
       current_user AS reading_as,
       pg_has_role('pg_monitor', 'usage') AS sees_all,
       current_setting('is_superuser')::bool AS superuser,
       current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
         - coalesce(current_setting('reserved_connections', true)::int, 0) AS connection_limit,
       (SELECT max(age(datfrozenxid)) FROM pg_database) AS transaction_id_age
"""
# A replica needs each of these to be at least what its primary has.
_SIZES = """
SELECT name, setting::int FROM pg_settings WHERE name IN ('max_connections', 'max_worker_processes',
  'max_wal_senders', 'max_prepared_transactions', 'max_locks_per_transaction')
"""
# Lag is in bytes: on an idle primary, the age of the last transaction grows though nothing is behind.
_REPLAY = """
SELECT pg_get_wal_replay_pause_state() AS replay,
       greatest(pg_last_wal_receive_lsn() - pg_last_wal_replay_lsn(), 0)::int8 AS unreplayed_bytes,
       (pg_last_wal_replay_lsn() - '0/0')::int8 AS replayed_to,
       extract(epoch FROM now() - pg_last_xact_replay_timestamp())::int8 AS last_commit_seconds_ago,
       (SELECT status FROM pg_stat_wal_receiver) AS receiver,
       (SELECT setting <> '' FROM pg_settings WHERE name = 'primary_conninfo') AS should_stream,
       nullif(current_setting('recovery_min_apply_delay'), '0') AS apply_delay,
       (SELECT min(name) FROM pg_settings WHERE setting <> '' AND name IN ('recovery_target', 'recovery_target_lsn',
          'recovery_target_name', 'recovery_target_time', 'recovery_target_xid')) AS stops_at
WHERE pg_is_in_recovery()
"""
_POSITION = "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END"
_REPLICAS = f"""
SELECT application_name AS replica, host(client_addr) AS address, state, sync_state,
       greatest({_POSITION} - replay_lsn, 0)::int8 AS behind_bytes
FROM pg_stat_replication WHERE state <> 'backup' AND replay_lsn IS NOT NULL ORDER BY behind_bytes DESC
"""
_SLOTS = f"""
SELECT slot_name AS slot, slot_type AS type, active, wal_status, ({_POSITION} - restart_lsn)::int8 AS retained_bytes
FROM pg_replication_slots ORDER BY retained_bytes DESC NULLS LAST
"""
_SESSIONS = """
WITH waits AS MATERIALIZED (
  SELECT DISTINCT ON (pid) pid, waitstart, concat_ws(' ', mode, 'on', locktype,
    CASE WHEN database = (SELECT oid FROM pg_database WHERE datname = current_database()) THEN relation::regclass END
  ) AS wants FROM pg_locks WHERE NOT granted
)
SELECT pid, usename AS user, application_name AS application, datname AS database, state,
       nullif(backend_type, 'client backend') AS worker,
       CASE WHEN state = 'active' THEN wait_event END AS waits_for, wants,
       round(extract(epoch FROM clock_timestamp() - state_change), 1)::float8 AS state_seconds,
       round(extract(epoch FROM clock_timestamp() - xact_start), 1)::float8 AS transaction_seconds,
       round(extract(epoch FROM clock_timestamp() - waitstart), 1)::float8 AS waited_seconds,
       CASE WHEN wants IS NOT NULL THEN pg_blocking_pids(pid) END AS blocked_by,
       CASE WHEN state <> 'idle' THEN query END AS statement
FROM pg_stat_activity LEFT JOIN waits USING (pid) WHERE pid <> pg_backend_pid()
"""
_STATEMENTS = SQL("""
SELECT calls, round(mean_exec_time::numeric, 1)::float8 AS mean_ms, round(max_exec_time)::int8 AS max_ms,
       round(total_exec_time)::int8 AS total_ms, rows, shared_blks_read AS blocks_read, left(query, 2000) AS statement
FROM {schema}.pg_stat_statements ORDER BY {cost} DESC LIMIT %(limit)s
""")
_EXTENSION = "SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = %(name)s"
_COSTS: dict[Cost, str] = {"total": "total_exec_time", "mean": "mean_exec_time", "calls": "calls"}
# Sizes are the planner's, since asking for the true ones would queue behind an exclusive lock.
_TABLES = """
SELECT relid::regclass::text AS table, relpages::int8 * current_setting('block_size')::int AS bytes,
       n_live_tup AS live_rows, n_dead_tup AS dead_rows, seq_scan, seq_tup_read, idx_scan,
       extract(epoch FROM now() - greatest(last_vacuum, last_autovacuum))::int8 AS vacuumed_seconds_ago
FROM pg_stat_user_tables JOIN pg_class ON oid = relid ORDER BY seq_tup_read DESC, n_dead_tup DESC LIMIT %(limit)s
"""


async def about(session: Session) -> Row:
    return await session.row(_SERVER)


async def sizes(session: Session) -> dict[str, int]:
    return {row["name"]: row["setting"] for row in await session.rows(_SIZES)}


async def replay(session: Session) -> Row:
    """Return the state of WAL replay, which is empty on a primary."""
    return await session.row(_REPLAY)


async def replication(session: Session) -> Row:
    """Return the state of replication. Aurora refuses the WAL functions, and `unsupported` then holds its message."""
    try:
        async with session.savepoint():
            replicas, slots = await session.rows(_REPLICAS), await session.rows(_SLOTS)
            return {"recovery": await replay(session), "replicas": replicas, "slots": slots}
    except (FeatureNotSupported, ObjectNotInPrerequisiteState, UndefinedFunction, InsufficientPrivilege) as error:
        return {"recovery": {}, "replicas": [], "slots": [], "unsupported": error.diag.message_primary or "refused"}


async def sessions(session: Session) -> list[Row]:
    """Return every server process but our own."""
    rows = await session.rows(_SESSIONS)
    return [row | {"statement": shape(row["statement"])} if "statement" in row else row for row in rows]


async def costliest(session: Session, cost: Cost) -> list[Row]:
    if not (extension := await session.row(_EXTENSION, name="pg_stat_statements")):
        raise BackendError("pg_stat_statements is not installed in this database, so only running statements show")
    query = _STATEMENTS.format(schema=Identifier(extension["nspname"]), cost=Identifier(_COSTS[cost]))
    rows = await session.rows(query, limit=MOST_ROWS)
    return [row | {"statement": shape(row.get("statement", ""))} for row in rows]


async def tables(session: Session) -> list[Row]:
    return await session.rows(_TABLES, limit=MOST_ROWS)


def clients(everyone: list[Row]) -> list[Row]:
    return [row for row in everyone if "worker" not in row and "user" in row]


def connections(everyone: list[Row]) -> list[Row]:
    """Count connections by user, application, database and state, the largest group first."""
    keys = ("user", "application", "database", "state")
    groups = Counter(tuple((key, row[key]) for key in keys if key in row) for row in clients(everyone))
    return [{"count": count, **dict(group)} for group, count in groups.most_common(MOST_ROWS)]


def running(everyone: list[Row]) -> list[Row]:
    """Return the sessions with open transactions, the oldest first."""
    found = [row for row in clients(everyone) if "transaction_seconds" in row]
    return sorted(found, key=lambda row: -row["transaction_seconds"])


def chains(everyone: list[Row]) -> list[Row]:
    """Return each session that blocks others and is not blocked itself, with its waiters; the worst first.

    Sessions that wait in a cycle have no such head. PostgreSQL ends that deadlock by itself.
    """
    known: dict[int, Row] = {row["pid"]: row for row in everyone}
    known[PREPARED] = {"pid": PREPARED, "state": "prepared transaction"}
    behind: dict[int, set[int]] = defaultdict(set)
    for row in everyone:
        for blocker in row.get("blocked_by", ()):
            behind[blocker].add(row["pid"])
    queues = {head: _waiting_behind(head, behind) for head in list(behind) if "blocked_by" not in known.get(head, {})}
    heads = Counter(pid for queue in queues.values() for pid in queue)
    found: list[Row] = []
    for head, queue in queues.items():
        waiters = sorted((known[pid] for pid in queue), key=lambda row: -row.get("waited_seconds", 0))
        chain = {
            "waiting": len(queue),
            "longest_wait_seconds": waiters[0].get("waited_seconds", 0),
            "sole_blocker": all(heads[pid] == 1 for pid in queue),
        }
        found.append(chain | {"head": known.get(head, {"pid": head}), "waiters": waiters})
    return sorted(found, key=lambda chain: (-chain["waiting"], -chain["longest_wait_seconds"]))


def _waiting_behind(head: int, behind: dict[int, set[int]]) -> set[int]:
    reached: set[int] = set()
    edge = {head}
    while edge := {pid for blocker in edge for pid in behind.get(blocker, ())} - reached:
        reached |= edge
    return reached
