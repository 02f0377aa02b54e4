"""Which entity depends on which, and which way trouble travels along each kind of edge."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rootcall.core.entities import Relation

# For each relation, whether the source suffers from the target's trouble, and whether the target from the source's.
TRAVELS = {
    Relation.CALLS: (True, False),
    Relation.USES: (True, False),
    Relation.RUNS_ON: (True, False),
    Relation.INSTANCE_OF: (False, True),
    Relation.CONSUMES: (True, True),  # a queue that is down stops its consumer; a stopped consumer fills its queue
}


class Link(NamedTuple):
    """An edge between two entities of the map, by their keys."""

    source: str
    relation: Relation
    target: str
    guess: bool = False
    logged: bool = False
    """Whether a log shows it. Logs show some of a service's calls, and never that there are no others."""

    def dependencies(self) -> Iterator[tuple[str, str]]:
        """Yield pairs of an entity and one that can cause it trouble."""
        forwards, backwards = TRAVELS[self.relation]
        if forwards:
            yield self.source, self.target
        if backwards:
            yield self.target, self.source


class Graph:
    """Pairs of a caller and a callee, or more widely of an entity and one that it depends on."""

    def __init__(self, edges: Iterable[tuple[str, str]], *, guessed: bool = False) -> None:
        self.guessed = guessed
        self._callees: dict[str, list[str]] = defaultdict(list)
        self._callers: dict[str, list[str]] = defaultdict(list)
        self.edges = sorted({(caller, callee) for caller, callee in edges if caller != callee})
        for caller, callee in self.edges:
            self._callees[caller].append(callee)
            self._callers[callee].append(caller)

    def __contains__(self, component: str) -> bool:
        return component in self._callees or component in self._callers

    def callees(self, component: str) -> list[str]:
        return self._callees.get(component, [])

    def callers(self, component: str) -> list[str]:
        return self._callers.get(component, [])

    def below(self, *components: str) -> dict[str, str]:
        """Return everything that the components depend on, the nearest first, each with its caller on a shortest
        path."""
        found: dict[str, str] = {}
        queue, roots = deque(components), set(components)
        while queue:
            caller = queue.popleft()
            for callee in self.callees(caller):
                if callee not in found and callee not in roots:
                    found[callee] = caller
                    queue.append(callee)
        return found

    def path(self, cause: str, symptom: str) -> tuple[str, ...]:
        """Return the path from a cause up through its callers to a symptom; empty if there is none."""
        callers = self.below(symptom)
        path = [cause] if cause in callers else []
        while path and path[-1] != symptom:
            path.append(callers[path[-1]])
        return tuple(path)
