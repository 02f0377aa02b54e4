"""A tool with its own digest, a check and an action, for a queue that is a folder of `*.job` files.

A file named `paused` in the folder stops its workers.
"""

from pathlib import Path

from pydantic import BaseModel

from rootcall.plugin import (
    Action,
    ActionCall,
    Check,
    Citation,
    Evidence,
    Fact,
    Finding,
    Order,
    Pack,
    Plan,
    RefusedError,
    Sample,
    Severity,
    Subject,
    tool,
)

SPOOL = Subject(kind="Queue", name="spool")


def load(settings: dict) -> Pack:
    folder = Path(settings["path"])

    def spool_state() -> dict:
        """Whether the spool is paused, and the jobs that wait in it."""
        jobs = sorted(path.name for path in folder.iterdir() if path.suffix == ".job")
        return {"paused": (folder / "paused").exists(), "waiting": len(jobs), "jobs": jobs}

    return Pack(
        name="spool",
        tools=[tool(spool_state, digest=lambda state: f"paused: {state['paused']}, waiting: {state['waiting']}")],
        checks=[Check("spool_state", paused_with_work)],
        causes={"queue_paused": "a paused queue"},
        actions=[Resume(folder)],
    )


def paused_with_work(evidence: Evidence) -> list[Finding]:
    state = evidence.data
    if not (state["paused"] and state["waiting"]):
        return []
    fact = Fact(
        text=f"spool is paused, with {state['waiting']} jobs waiting.",
        citations=[Citation(evidence=evidence.id, quote=evidence.digest)],
    )
    cure = ActionCall(name="spool.resume")
    return [Finding(subject=SPOOL, severity=Severity.CRITICAL, observation=fact, cause="queue_paused", remedy=cure)]


class NoParameters(BaseModel, extra="forbid"):
    pass


class Resume(Action[NoParameters]):
    name = "spool.resume"
    description = "Let a paused spool run again."
    parameters = NoParameters

    def __init__(self, folder: Path) -> None:
        self.marker = folder / "paused"

    async def plan(self, parameters: NoParameters) -> Plan:
        if not self.marker.exists():
            raise RefusedError("the spool is not paused")
        return Plan(
            targets=[SPOOL],
            preview=f"Remove {self.marker}, so that the workers take jobs again.",
            connection=str(self.marker.parent),
            success="The spool is not paused.",
            pinned={"paused_at": self.marker.stat().st_mtime},
        )

    async def execute(self, order: Order[NoParameters]) -> str:
        self.marker.unlink()
        return "Resumed the spool."

    async def took_effect(self, order: Order[NoParameters]) -> bool:
        return not self.marker.exists()

    async def sample(self, order: Order[NoParameters]) -> Sample:
        paused = self.marker.exists()
        return Sample(good=not paused, text="The spool is paused." if paused else "The spool is running.")
