"""One case's evidence and events."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from rootcall.core.errors import InputError
from rootcall.core.events import Event, EventKind
from rootcall.core.evidence import Evidence
from rootcall.core.report import Read
from rootcall.core.units import shortened
from rootcall.store import Store

Listener: TypeAlias = Callable[[Event], None]


class Ledger(Mapping[str, Evidence]):
    """Evidence by id, in the order that it was asked for. Everything added is stored at once."""

    def __init__(self, store: Store, case: str, listener: Listener | None = None, cap: int | None = None) -> None:
        """`cap` is the most bytes that what is read from outside may take."""
        self.store, self.case, self._listener, self._cap = store, case, listener, cap
        self._evidence = {evidence.id: evidence for evidence in store.evidence(case)}

    def __getitem__(self, key: str) -> Evidence:
        return self._evidence[key]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._evidence, key=lambda key: int(key[1:])))

    def __len__(self) -> int:
        return len(self._evidence)

    def find(self, key: str) -> Evidence:
        """For an id that a person or a model typed."""
        if found := self._evidence.get("e" + key.strip(" []").lower().removeprefix("e")):
            return found
        known = f"the ids run from e1 to {list(self)[-1]}" if self else "the case has none"
        raise InputError(f"there is no evidence {shortened(key, 40)!r}; {known}")

    def next_id(self) -> str:
        return self.store.next_evidence_id(self.case)

    async def add(self, evidence: Evidence) -> None:
        self._evidence[evidence.id] = evidence
        cap = None if evidence.failed or evidence.tool == "triage" else self._cap
        await asyncio.shield(asyncio.to_thread(self.store.add_evidence, self.case, evidence, cap))

    def note(self, kind: EventKind, text: str, **details: Any) -> None:
        event = self.store.add_event(self.case, kind, text, details)
        if self._listener:
            self._listener(event)

    def index(self) -> tuple[Read, ...]:
        return tuple(
            Read(id=one.id, call=shortened(one.call, 600), status=one.status, duration=one.duration, link=one.link)
            for one in self.values()
        )
