"""Who calls whom."""

from collections import defaultdict, deque
from collections.abc import Iterable


class Graph:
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

    def below(self, component: str) -> dict[str, str]:
        """Everything that `component` depends on, each with its caller on a shortest path."""
        found: dict[str, str] = {}
        queue = deque([component])
        while queue:
            caller = queue.popleft()
            for callee in self.callees(caller):
                if callee not in found and callee != component:
                    found[callee] = caller
                    queue.append(callee)
        return found

    def path(self, cause: str, symptom: str) -> tuple[str, ...]:
        """From a cause up through its callers to a symptom; empty if the symptom does not depend on it."""
        callers = self.below(symptom)
        path = [cause] if cause in callers else []
        while path and path[-1] != symptom:
            path.append(callers[path[-1]])
        return tuple(path)
