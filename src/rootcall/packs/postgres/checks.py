"""Turns each server's state into findings, with a remedy where there is one clear fix."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rootcall.packs.postgres.reads import IDLE, PREPARED
from rootcall.packs.postgres.server import Row, Server
from rootcall.packs.postgres.settings import Settings
from rootcall.packs.postgres.tools import UNPRIVILEGED
from rootcall.plugin import ActionCall, Entity, Evidence, Finding, Reader, Role, Scope, Severity, Telemetry, Unit
from rootcall.sdk.evidence import fact_about
from rootcall.sdk.signals import is_loopback
from rootcall.sdk.technologies import Rule, in_use
from rootcall.sdk.text import listed, plural, quantity
from rootcall.sdk.times import span

TRANSACTION_IDS = 2**31  # at this age the server stops taking writes
BACKUPS = ("pg_dump", "pg_dumpall", "pg_restore", "pg_basebackup", "pgbackrest", "barman")  # idle by design


def rule(name: str) -> Rule:
    """Return a rule's thresholds, cause and advice, from technologies/postgres.toml."""
    return in_use().by_name["postgres"].rule[name]


def _crossed(name: str, level: float) -> Severity | None:
    thresholds = ((Severity.CRITICAL, rule(name).critical), (Severity.WARNING, rule(name).warning))
    return next((severity for severity, threshold in thresholds if threshold is not None and level > threshold), None)


@dataclass(frozen=True)
class ServerState:
    """One server's state, as it is in the ledger."""

    server: Server
    evidence: Evidence

    def __getitem__(self, part: str) -> Any:
        return self.evidence.data[part]

    def finding(self, severity: Severity, broken: Rule, text: str, *rows: Row, **more: Any) -> Finding:
        return Finding(
            subject=self.server.subject,
            severity=severity,
            role=Role.CONDITION,
            observation=fact_about(self.evidence, text, *rows),
            cause=broken.cause,
            confirm=broken.confirm or None,
            cure=broken.cure or None,
            **more,
        )


async def gather(servers: Mapping[str, Server], settings: Settings, _: Scope, read: Reader) -> Telemetry:
    states = await asyncio.gather(*(read("pg_state", server=name) for name in servers))
    everything = list(map(ServerState, servers.values(), states))
    answered = [seen for seen in everything if not seen.evidence.failed]
    up = [seen for seen in answered if "server" in seen.evidence.data]
    findings = [_refusal(seen) for seen in answered if seen not in up]
    for seen in up:
        family = [other for other in up if other["server"]["system"] == seen["server"]["system"]]
        findings += [*_replay(seen, family), *_replicas(seen, family, settings), *_locks(seen, settings)]
        findings += _resources(seen, settings)
    gaps = [
        f"{seen.server.name} could not be read: {seen.evidence.digest}" for seen in everything if seen not in answered
    ]
    gaps += [
        f"On {seen.server.name}, {seen['server']['reading_as']} {UNPRIVILEGED}."
        for seen in up
        if not seen["server"]["sees_all"]
    ]
    gaps += [
        f"Replication could not be read on {seen.server.name}: {seen['unsupported']}."
        for seen in up
        if "unsupported" in seen.evidence.data
    ]
    troubled = {finding.subject.name for finding in findings}
    return Telemetry(
        findings=tuple(findings),
        entities=tuple(_entity(seen.server, checked=seen in answered) for seen in everything),
        ruled_out=tuple(
            _health(seen) for seen in up if seen.server.name not in troubled and seen["server"]["sees_all"]
        ),
        blind_spots=tuple(gaps),
        partial=bool(gaps),
    )


def _entity(server: Server, *, checked: bool) -> Entity:
    """Build a server's entity. Its address is an alias, since its clients know it by that."""
    aliases = (server.address(),) if is_loopback(server.host) else (server.address(), server.host)
    return Entity(subject=server.subject, aliases=aliases, technology="postgres", checked=checked)


def session_text(row: Row) -> str:
    if row["pid"] == PREPARED:
        return "a prepared transaction"
    who = ", ".join(row[key] for key in ("worker", "user", "application") if key in row)
    return f"session {row['pid']}" + (f" ({who})" if who else "")


def chain_text(chain: Row) -> str:
    head, waiter = chain["head"], chain["waiters"][0]
    wait = "waits" if chain["waiting"] == 1 else "wait"
    text = f"{plural(chain['waiting'], 'session')} {wait} behind {session_text(head)}"
    if "state_seconds" in head:
        doing = "after" if head["state"] in IDLE else "in"
        text += f", which has been {head['state']} for {_seconds(head['state_seconds'])}"
        text += f" {doing} `{head['statement']}`" if "statement" in head else ""
    text += f". The longest wait is {_seconds(chain['longest_wait_seconds'])}"
    return text + (f", by `{waiter['statement']}`" if "statement" in waiter else "")


def group_text(group: Row) -> str:
    who = ", ".join(group[key] for key in ("user", "application", "state") if key in group)
    return f"{group['count']} of them are alike ({who})"


def replay_text(recovery: Row) -> str:
    state = "running" if recovery["replay"] == "not paused" else "paused"
    return f"WAL replay is {state}, with {_bytes(recovery['unreplayed_bytes'])} received and not replayed"


def why_not_resume(recovery: Row, sizes: Mapping[str, int], primaries: Sequence[Mapping[str, int]]) -> str | None:
    """Return why resuming replay would do harm, if it would. PostgreSQL pauses by itself for two such reasons."""
    if "stops_at" in recovery:
        return f"{recovery['stops_at']} is set, and resuming at a recovery target ends recovery for good"
    if smaller := sorted({name for primary in primaries for name in sizes if sizes[name] < primary.get(name, 0)}):
        return f"it has a lower {listed(smaller)} than its primary, and would shut down if resumed"
    return None


def _seconds(seconds: float) -> str:
    return quantity(seconds, Unit.SECONDS)


def _bytes(count: int) -> str:
    return quantity(count, Unit.BYTES)


def _refusal(seen: ServerState) -> Finding:
    cause, message = seen["refusal"]["cause"], seen["refusal"]["said"]
    # From here, a server that is down looks just like a wrong port.
    inferred = cause == "dependency_down"
    confirm, cure = in_use().by_name["postgres"].advice(cause) or ("", "")
    broken = Rule(cause=cause, confirm=confirm, cure=cure)
    return seen.finding(Severity.CRITICAL, broken, f"rootcall {message}.", seen["refusal"], inferred=inferred)


def _replay(seen: ServerState, family: Sequence[ServerState]) -> Iterator[Finding]:
    if not (recovery := seen["recovery"]):
        return
    name = seen.server.name
    text = f"On {name}, {replay_text(recovery)}."
    if recovery["replay"] != "not paused":
        harm = why_not_resume(recovery, seen["sizes"], [other["sizes"] for other in family if not other["recovery"]])
        yield seen.finding(
            Severity.CRITICAL if recovery["unreplayed_bytes"] else Severity.WARNING,
            Rule(cause=rule("replay_paused").cause) if harm else rule("replay_paused"),
            text + (f" Do not resume it: {harm}." if harm else ""),
            recovery,
            remedy=None if harm else ActionCall(name="db.replay_resume", parameters={"server": name}),
        )
    elif (severity := _crossed("replay_lag", recovery["unreplayed_bytes"])) and "apply_delay" not in recovery:
        yield seen.finding(severity, rule("replay_lag"), text, recovery)
    if recovery.get("should_stream") and "receiver" not in recovery:
        text = f"{name} is set to stream from a primary, and has no WAL receiver running."
        yield seen.finding(Severity.WARNING, rule("not_streaming"), text, recovery)


def _replicas(seen: ServerState, family: Sequence[ServerState], settings: Settings) -> Iterator[Finding]:
    name = seen.server.name
    # A replica that is read directly speaks for itself.
    unreplayed = (other["recovery"].get("unreplayed_bytes", 0) for other in family if other is not seen)
    accounted = sum(bool(_crossed("replay_lag", 2 * count)) for count in unreplayed)
    behind = [row for row in seen["replicas"] if _crossed("replay_lag", row["behind_bytes"])]
    if len(behind) > accounted:
        each = [f"{row.get('replica', 'one')} at {row.get('address', 'its own host')}" for row in behind]
        text = f"Replicas are up to {_bytes(behind[0]['behind_bytes'])} behind {name}: {listed(each)}."
        yield seen.finding(Severity.WARNING, rule("replay_lag"), text, *behind[:4])
    for row in [row for row in seen["unconfirmed"] if row["state_seconds"] >= settings.lock_wait][:1]:
        waited = _seconds(row["state_seconds"])
        text = f"Commits on {name} wait for a synchronous replica; {session_text(row)} has waited {waited}."
        since = seen.evidence.time - row["state_seconds"]
        yield seen.finding(Severity.CRITICAL, rule("commit_wait"), text, row, since=since)
    idle = (row for row in seen["slots"] if not row["active"])
    for row in [row for row in idle if _crossed("idle_slot_wal", row.get("retained_bytes", 0))][:1]:
        text = f"Nothing reads the slot {row['slot']} on {name}, which keeps {_bytes(row['retained_bytes'])} of WAL."
        yield seen.finding(Severity.WARNING, rule("idle_slot_wal"), text, row)


def _locks(seen: ServerState, settings: Settings) -> Iterator[Finding]:
    chains = [chain for chain in seen["chains"] if chain["longest_wait_seconds"] >= settings.lock_wait]
    for chain in chains[:3]:
        head = chain["head"]
        # One that is at work may be a migration, and only its owner knows what stopping it would cost.
        forgotten = head.get("state") in IDLE and head["state_seconds"] >= settings.lock_wait
        safe = forgotten and chain["sole_blocker"] and not head.get("application", "").lower().startswith(BACKUPS)
        terminate = ActionCall(name="db.terminate_backend", parameters={"server": seen.server.name, "pid": head["pid"]})
        yield seen.finding(
            Severity.CRITICAL,
            rule("lock_wait"),
            f"{chain_text(chain)}.",
            head,
            chain["waiters"][0],
            since=seen.evidence.time - chain["longest_wait_seconds"],
            explains=tuple({row["application"]: None for row in chain["waiters"] if "application" in row}),
            remedy=terminate if safe else None,
        )


def _resources(seen: ServerState, settings: Settings) -> Iterator[Finding]:
    about, name = seen["server"], seen.server.name
    used, limit = about["connections"], about["connection_limit"]
    if severity := _crossed("connections", used / max(limit, 1)):
        text = f"{name} has {used} of its {limit} connections in use; {group_text(seen['connections'][0])}."
        yield seen.finding(severity, rule("connections"), text, about, seen["connections"][0])
    if severity := _crossed("transaction_id_age", (age := about["transaction_id_age"]) / TRANSACTION_IDS):
        text = f"The oldest unfrozen transaction id on {name} is {age} transactions old."
        yield seen.finding(severity, rule("transaction_id_age"), text, about)
    heads = {chain["head"]["pid"] for chain in seen["chains"]}
    for row in seen["slowest"]:
        if row["state_seconds"] > settings.slow and row["pid"] not in heads:
            text = (
                f"On {name}, {session_text(row)} has run `{row.get('statement')}` for {_seconds(row['state_seconds'])}."
            )
            since = seen.evidence.time - row["state_seconds"]
            yield seen.finding(Severity.WARNING, rule("longest_statement"), text, row, since=since)


def _health(seen: ServerState) -> str:
    about, recovery = seen["server"], seen["recovery"]
    parts = [f"{about['connections']} of {about['connection_limit']} connections", "no lasting lock wait"]
    if recovery:
        delay = f", as it is meant to be {recovery['apply_delay']} late" if "apply_delay" in recovery else ""
        parts.append(f"{_bytes(recovery['unreplayed_bytes'])} to replay{delay}")
    elif seen["replicas"]:
        parts.append(f"{plural(len(seen['replicas']), 'replica')} connected")
    return (
        f"{seen.server.name} ({about['role']}, up for {span(seen.evidence.time - about['started'])}): {listed(parts)}."
    )
