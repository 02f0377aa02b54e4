"""Asks every pack's feed about a case, and keeps what they said so that later steps need not ask again."""

import asyncio
from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from rootcall.cases.desk import Case
from rootcall.core.errors import InputError
from rootcall.core.evidence import Actor, Evidence
from rootcall.core.signal import Signal
from rootcall.core.telemetry import Telemetry
from rootcall.plugin import Pack, Scope
from rootcall.store import Store
from rootcall.triage.scene import Scene

STATE = "telemetry"


@cache
def _codec() -> TypeAdapter[Telemetry]:
    return TypeAdapter(Telemetry)


def stored_scene(store: Store, case: str, signal: Signal, ledger: Mapping[str, Evidence]) -> Scene | None:
    stored = store.state(case, STATE)
    return Scene(signal, _codec().validate_json(stored), ledger) if stored else None


async def gather(case: Case, namespace: str | None = None) -> Scene:
    desk = case.desk
    if scene := stored_scene(desk.store, case.id, case.signal, case.ledger):
        return scene
    scope = Scope(case.signal, case.gateway.window, namespace)

    async def read(tool: str, /, **arguments: Any) -> Evidence:
        return await case.gateway.call(tool, arguments, Actor.TRIAGE)

    async def fed(pack: Pack) -> Telemetry:
        try:
            return await pack.feed(scope, read) if pack.feed else Telemetry()
        except InputError as error:  # one of its own reads broke a guardrail
            return Telemetry(blind_spots=(f"{pack.name} could not be read: {error}",), partial=True)

    telemetry = sum(await asyncio.gather(*map(fed, desk.packs)), Telemetry(edges=desk.topology))
    if not any(pack.feed for pack in desk.packs):
        telemetry += Telemetry(blind_spots=("Nothing is configured; give --prometheus or --kubeconfig.",), partial=True)
    desk.store.set_state(case.id, STATE, _codec().dump_json(telemetry, exclude_defaults=True))
    return Scene(case.signal, telemetry, case.ledger)


async def scene_for_tools(case: Case) -> Scene | None:
    """Outside an investigation, feeds are asked only if a pack's data can be reached in no other way."""
    if any(pack.feed and not pack.queryable for pack in case.desk.packs):
        return await gather(case)
    return stored_scene(case.desk.store, case.id, case.signal, case.ledger)
