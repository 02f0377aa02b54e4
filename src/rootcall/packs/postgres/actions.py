"""The pack's two actions. Both act through the server's `actions.url`, and are verified through its `url`."""

from collections.abc import Mapping
from typing import TypeVar

from pydantic import Field

from rootcall.packs.postgres import reads
from rootcall.packs.postgres.checks import chain_text, replay_text, rule, session_text, why_not_resume
from rootcall.packs.postgres.server import Row, Server, chosen
from rootcall.packs.postgres.settings import Settings
from rootcall.plugin import Action, BackendError, Order, Plan, RefusedError, Sample, Unit
from rootcall.sdk.settings import Strict
from rootcall.sdk.text import plural, quantity

_RIGHTS = """
SELECT has_function_privilege('pg_wal_replay_resume()', 'execute') AS resume,
       pg_has_role('pg_signal_backend', 'usage') AS signal
"""
# A pid is reused, and a session goes on to other work. These three times identify it and its current work.
_MOMENT = (
    "concat_ws(' ', extract(epoch FROM backend_start), extract(epoch FROM xact_start), extract(epoch FROM query_start))"
)
_BACKEND = f"""
SELECT {_MOMENT} AS moment, extract(epoch FROM backend_start)::text AS born, rolsuper AS superuser,
       backend_xid IS NOT NULL AS has_written
FROM pg_stat_activity LEFT JOIN pg_roles ON oid = usesysid WHERE pid = %(pid)s
"""
_TERMINATE = f"""
SELECT pg_terminate_backend(pid, 2000) AS ended FROM pg_stat_activity WHERE pid = %(pid)s AND {_MOMENT} = %(moment)s
"""


class OnServer(Strict):
    server: str | None = None


class OnSession(OnServer):
    pid: int = Field(gt=0, lt=2**31, strict=True)


P = TypeVar("P", bound=OnServer)


class _Action(Action[P]):
    def __init__(self, servers: Mapping[str, Server], settings: Settings) -> None:
        self._servers, self._settings = servers, settings

    def _server(self, parameters: P) -> Server:
        return chosen(self._servers, parameters.server)

    async def _actor(self, server: Server, right: str, grant: str) -> tuple[Row, str]:
        """Check that the action's role has a right.

        Return what it sees of the server, and the connection's identity.
        """
        async with server.session() as session:
            read = await reads.about(session)
        async with server.session(acting=True) as session:
            about, rights = await reads.about(session), await session.row(_RIGHTS)
        if (about["system"], about["started"]) != (read["system"], read["started"]):
            raise RefusedError(f"actions.url of {server.name} leads to another server than its url")
        if not (rights[right] and about["sees_all"]):
            hint = "grant it" if server.has_action_role else "set actions.url to a role that has"
            raise RefusedError(f"{about['reading_as']} may not do this on {server.name}; {hint} pg_monitor and {grant}")
        return about, f"{about['reading_as']}@{server.address(acting=True)}, system {about['system']}"


class ReplayResume(_Action[OnServer]):
    name = "db.replay_resume"
    description = "Resume paused WAL replay on a PostgreSQL replica."
    parameters = OnServer

    async def plan(self, parameters: OnServer) -> Plan:
        server = self._server(parameters)
        async with server.session() as session:
            recovery, sizes = await reads.replay(session), await reads.sizes(session)
        if not recovery:
            raise RefusedError(f"{server.name} is a primary, so it replays nothing")
        if recovery["replay"] == "not paused":
            raise RefusedError(f"replay is not paused on {server.name}")
        about, connection = await self._actor(server, "resume", "EXECUTE on pg_wal_replay_resume()")
        primaries = await self._primaries(server, about["system"])
        if harm := why_not_resume(recovery, sizes, primaries):
            raise RefusedError(f"{server.name} must not be resumed: {harm}")
        unseen = "Its primary could not be read. If its log says 'insufficient parameter settings', it will shut down."
        waiting = quantity(recovery["unreplayed_bytes"], Unit.BYTES)
        return Plan(
            targets=(server.subject,),
            preview=f"Resume WAL replay on {server.name}, which has {waiting} waiting.",
            details=(
                "SELECT pg_wal_replay_resume()",
                "What is replayed cannot be taken back: if it was paused to keep a mistake out, reject this.",
                *([unseen] if not primaries else []),
            ),
            preconditions=(
                "It is a replica, and replay is paused.",
                "No recovery target is set.",
                *(["Its limits are no lower than its primary's."] if primaries else []),
            ),
            connection=connection,
            success="replay runs, has passed what was waiting, and keeps up",
            pinned={"started": about["started"], "replayed_to": recovery["replayed_to"]},
            baseline={"received_to": recovery["replayed_to"] + recovery["unreplayed_bytes"]},
        )

    async def execute(self, order: Order[OnServer]) -> str:
        server = self._server(order.parameters)
        async with server.session(acting=True) as session:
            await session.row("SELECT pg_wal_replay_resume()")
        return f"Resumed WAL replay on {server.name}."

    async def took_effect(self, order: Order[OnServer]) -> bool | None:
        recovery = await self._recovery(order)
        return recovery["replay"] == "not paused" if recovery else None

    async def sample(self, order: Order[OnServer]) -> Sample:
        if not (recovery := await self._recovery(order)):
            return Sample(False, "It is no longer a replica.")
        left, delayed = recovery["unreplayed_bytes"], "apply_delay" in recovery
        close = left <= (rule("replay_lag").warning or 0)
        caught_up = recovery["replayed_to"] >= order.plan.baseline["received_to"] and close
        # With nothing coming in, nothing is left to replay, and that is no recovery.
        cut_off = recovery.get("should_stream") and "receiver" not in recovery
        good = recovery["replay"] == "not paused" and (caught_up or delayed) and not cut_off
        return Sample(good, f"{replay_text(recovery)}." + (" No more is coming in." if cut_off else ""))

    async def _recovery(self, order: Order[OnServer]) -> Row:
        async with self._server(order.parameters).session() as session:
            return await reads.replay(session)

    async def _primaries(self, replica: Server, system: str) -> list[dict[str, int]]:
        found = []
        for server in (server for server in self._servers.values() if server is not replica):
            try:
                async with server.session() as session:
                    about = await reads.about(session)
                    if (about["system"], about["role"]) == (system, "primary"):
                        found.append(await reads.sizes(session))
            except BackendError:
                continue  # the plan says so, if none is found
        return found


class TerminateBackend(_Action[OnSession]):
    name = "db.terminate_backend"
    description = "End the PostgreSQL session at the head of a lock chain, or a very long one; it rolls back."
    parameters = OnSession

    async def plan(self, parameters: OnSession) -> Plan:
        server, pid = self._server(parameters), parameters.pid
        about, connection = await self._actor(server, "signal", "pg_signal_backend")
        async with server.session(acting=True) as session:
            everyone, backend = await reads.sessions(session), await session.row(_BACKEND, pid=pid)
        row = next((client for client in reads.clients(everyone) if client["pid"] == pid), None)
        if row is None:
            raise RefusedError(f"{server.name} has no client session {pid}")
        who = session_text(row)
        if "blocked_by" in row:
            raise RefusedError(f"{who} is itself waiting, behind {row['blocked_by'][0]}; end the head of the chain")
        if backend.get("superuser") and not about["superuser"]:
            raise RefusedError(f"{who} is a superuser's, and only a superuser may end it")
        chain = next((chain for chain in reads.chains(everyone) if chain["head"]["pid"] == pid), None)
        if not chain and row.get("transaction_seconds", 0) <= self._settings.slow:
            raise RefusedError(f"{who} holds nobody up, and has no long transaction")
        waiters = chain["waiters"] if chain else []
        held = plural(len(waiters), "session")
        loss = "It has written, and all that it has not committed is rolled back."
        return Plan(
            targets=(server.subject,),
            preview=f"End {who} on {server.name}, which is {row['state']} and holds up {held}.",
            details=(
                f"SELECT pg_terminate_backend({pid})",
                f"Its last statement: {row.get('statement', 'none')}",
                loss if backend["has_written"] else "It has written nothing that would be lost.",
            ),
            preconditions=(
                "It is a client's session, and waits for no lock itself.",
                "Others wait for its locks." if chain else "Its transaction is a long one.",
            ),
            connection=connection,
            success="the session is gone, and nobody is left waiting for a lock",
            pinned={"born": backend["born"], "moment": backend["moment"]},
            baseline={"waiters": [waiter["pid"] for waiter in waiters]},
        )

    async def execute(self, order: Order[OnSession]) -> str:
        server, pid = self._server(order.parameters), order.parameters.pid
        async with server.session(acting=True) as session:
            outcome = await session.row(_TERMINATE, pid=pid, moment=order.plan.pinned["moment"])
        if not outcome:
            raise RefusedError(f"session {pid} has ended, or gone on to other work")
        if not outcome["ended"]:
            raise BackendError(f"session {pid} was told to end, and has not yet")
        return f"Ended session {pid} on {server.name}."

    async def took_effect(self, order: Order[OnSession]) -> bool | None:
        async with self._server(order.parameters).session() as session:
            backend = await session.row(_BACKEND, pid=order.parameters.pid)
        if backend and "born" not in backend:  # hidden from this role
            return None
        return bool(backend.get("born") != order.plan.pinned["born"])

    async def sample(self, order: Order[OnSession]) -> Sample:
        async with self._server(order.parameters).session() as session:
            chains = reads.chains(await reads.sessions(session))
        for chain in chains:
            old = any(waiter["pid"] in order.plan.baseline["waiters"] for waiter in chain["waiters"])
            # A waiter that has only moved up the queue waits anew, so its transaction's age is what counts.
            stuck = old and any(
                waiter.get("transaction_seconds", 0) >= self._settings.lock_wait for waiter in chain["waiters"]
            )
            if stuck or chain["longest_wait_seconds"] >= self._settings.lock_wait:
                return Sample(False, f"{chain_text(chain)}.")
        gone = await self.took_effect(order)
        return Sample(gone, f"Session {order.parameters.pid} is {'gone' if gone else 'there'}, and no lock wait lasts.")
