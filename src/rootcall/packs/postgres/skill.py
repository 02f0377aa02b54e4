"""The servers' states as numbers for a watcher, under the thresholds that the checks use."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rootcall.packs.postgres import checks
from rootcall.packs.postgres.server import Row, Server
from rootcall.packs.postgres.settings import Settings
from rootcall.packs.postgres.tools import UNPRIVILEGED, state_of
from rootcall.plugin import BackendError, Gauge, Reading, Skill, Subject, Unit
from rootcall.sdk.times import HOUR, MINUTE

GUIDANCE = """\
A lock chain fills the connections, so call pg_locks before blaming a pool; only the head of a chain matters. \
Replication lag is in bytes, as an idle replica's last commit grows old with nothing wrong. A slot that nobody reads \
keeps WAL until the disk is full, and an old transaction keeps vacuum from working."""


def skill_of(servers: Mapping[str, Server], settings: Settings, callbacks: Sequence[str]) -> Skill:
    first, *others = servers.values()
    gauges = (
        Gauge("unreadable", critical=0, cause="dependency_down"),
        _gauge("connections", unit=Unit.NONE, fills=True),
        _gauge("lock_wait", warning=settings.lock_wait, critical=max(MINUTE, settings.lock_wait)),
        _gauge("commit_wait", critical=settings.lock_wait),
        _gauge("longest_statement", warning=settings.slow),
        replace(_gauge("longest_statement", warning=max(HOUR, settings.slow)), name="oldest_transaction"),
        _gauge("replay_paused"),
        _gauge("not_streaming"),
        _gauge("replay_lag"),
        replace(_gauge("replay_lag"), name="replica_lag"),
        _gauge("idle_slot_wal"),
        _gauge("transaction_id_age", unit=Unit.NONE, fills=True),
    )
    hosts = dict.fromkeys(Subject(kind="Host", name=server.host) for server in servers.values())
    return Skill(
        name="postgres",
        subject=first.subject,
        snapshot=partial(_snapshot, servers),
        gauges=gauges,
        related=[*(server.subject for server in others), *hosts],
        callbacks=callbacks,
        guidance=GUIDANCE,
    )


def _gauge(name: str, **more: Any) -> Gauge:
    rule = checks.rule(name)
    return replace(Gauge(name, rule.unit, rule.warning, rule.critical, cause=rule.cause), **more)


async def _snapshot(servers: Mapping[str, Server]) -> list[Reading]:
    """Read every server. If there are several, one that is down becomes a reading and does not hide the others."""
    several = len(servers) > 1

    async def of_one(server: Server) -> list[Reading]:
        try:
            readings = list(_readings(await state_of(server)))
        except BackendError as error:
            if not several:
                raise
            readings = [Reading("unreadable", 1, note=str(error))]
        return [
            replace(reading, of=server.name, subject=server.subject) if several else reading for reading in readings
        ]

    return [reading for some in await asyncio.gather(*map(of_one, servers.values())) for reading in some]


def _readings(state: Row) -> Iterator[Reading]:
    if "refusal" in state:
        raise BackendError(state["refusal"]["said"])
    about, recovery = state["server"], state["recovery"]
    if not about["sees_all"]:
        raise BackendError(f"{about['reading_as']} {UNPRIVILEGED}")
    crowd = next(map(checks.group_text, state["connections"]), None)
    yield Reading("connections", about["connections"], about["connection_limit"], note=crowd)
    yield Reading("transaction_id_age", about["transaction_id_age"], checks.TRANSACTION_IDS)
    idle_slots = [row for row in state["slots"] if not row["active"]]
    replication = (
        ("replica_lag", state["replicas"], "behind_bytes", _replica),
        ("idle_slot_wal", idle_slots, "retained_bytes", _slot),
    )
    for gauge, rows, key, text in (
        ("lock_wait", state["chains"], "longest_wait_seconds", checks.chain_text),
        ("commit_wait", state["unconfirmed"], "state_seconds", _doing),
        ("longest_statement", state["slowest"], "state_seconds", _doing),
        ("oldest_transaction", state["oldest"], "transaction_seconds", _doing),
        *(() if "unsupported" in state else replication),
    ):
        worst = max(rows, key=lambda row: row.get(key, 0), default=None)
        yield Reading(gauge, worst.get(key, 0), note=text(worst)) if worst else Reading(gauge, 0)
    if recovery:
        yield Reading("replay_paused", int(recovery["replay"] != "not paused"), note=checks.replay_text(recovery))
        yield Reading("not_streaming", int(recovery.get("should_stream", False) and "receiver" not in recovery))
        if "apply_delay" not in recovery:
            yield Reading("replay_lag", recovery["unreplayed_bytes"])


def _doing(row: Row) -> str:
    return f"{checks.session_text(row)} is {row['state']}, and last began `{row.get('statement', '')}`"


def _replica(row: Row) -> str:
    return f"the furthest behind is {row.get('replica', 'unnamed')} at {row.get('address', 'this host')}"


def _slot(row: Row) -> str:
    return f"the slot is {row['slot']}"
