"""`python_repl`: a sandbox with the case's evidence in it, and no files, network or environment.

Each cell runs in a new sandbox, restored from the state that the last good cell left. So a cell that
fails or runs away costs only itself.
"""

import ast
import asyncio
import base64
import json
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from rootcall.agent import cells
from rootcall.core.errors import BackendError, InputError
from rootcall.core.evidence import Actor, Evidence, plain
from rootcall.gateway import Gateway
from rootcall.plugin import Result

if TYPE_CHECKING:
    from pydantic_monty import AsyncMontySession

SCRATCHPAD = "python_repl"
CELL_SECONDS = 5.0
MEMORY_BYTES = 512 * 2**20
OUTPUT_BYTES = 2**20
READS_PER_CELL = 30
HOST_CALLS = 1000


# Defined inside the sandbox, because a function of the host's cannot be a sort key there.
PRELUDE = """
import statistics as _statistics
def _present(values): return [value for value in values if value is not None]
def mean(values): return _statistics.fmean(_present(values))
def median(values): return _statistics.median(_present(values))
def stdev(values): return _statistics.stdev(_present(values))
def percentile(values, share):
    ordered = sorted(_present(values))
    position = (len(ordered) - 1) * min(max(share, 0), 100) / 100
    low = int(position)
    return ordered[low] + (ordered[min(low + 1, len(ordered) - 1)] - ordered[low]) * (position - low)
def correlation(first, second):
    pairs = [(a, b) for a, b in zip(first, second) if a is not None and b is not None]
    first, second = [a for a, b in pairs], [b for a, b in pairs]
    middle, centre = mean(first), mean(second)
    return sum([(a - middle) * (b - centre) for a, b in pairs]) / (len(pairs) - 1) / stdev(first) / stdev(second)
"""


def aliases(ledger: Mapping[str, Evidence]) -> dict[str, str]:
    """Map each alias of the model's results to its evidence id: `prom_range_0` is its first `prom_range`."""
    seen: Counter[str] = Counter()
    names = {}
    for evidence in ledger.values():
        if evidence.actor is not Actor.TRIAGE:
            names[f"{evidence.tool}_{seen[evidence.tool]}"] = evidence.id
            seen[evidence.tool] += 1
    return names


@dataclass
class _State:
    """What is kept between cells: the heap, and all the reads and literals that a variable may hold."""

    format: int = 1
    heap: str = ""
    parents: list[str] = field(default_factory=list)
    literals: list[str] = field(default_factory=list)


class Scratchpad:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._ledger = gateway, gateway.ledger
        self._one_at_a_time = asyncio.Lock()
        self._reads = 0

    async def python_repl(self, code: str) -> Result:
        """Run Python; shows what it prints and its last expression. Variables persist unless the cell fails.
        Earlier results are variables: e7, prom_range_0 (your calls, from 0 per tool) and _ (the latest).
        Series are {"times": [epoch], "series": [{"labels": {}, "values": [float or None]}]}; logs are
        [{time, service, message}]; spans are [{trace_id, span_id, parent_id, service, operation, start, duration}].
        Read tools are functions here, as are mean, median, stdev, percentile(values, 95) and correlation.
        No numpy, yield, files or network."""
        import pydantic_monty as monty

        cell = cells.parsed(code)
        async with self._one_at_a_time:
            stored = await self._ledger.state(SCRATCHPAD)
            state = _State(**json.loads(stored)) if stored else _State()
            state.literals = list(dict.fromkeys([*state.literals, *cells.literals(cell)]))
            source = cells.rewritten(cell)  # after the literals are read, since it rewrites the tree
            printed, self._reads = monty.CollectString(OUTPUT_BYTES), 0
            limits = monty.ResourceLimits(
                max_feed_duration_secs=CELL_SECONDS, max_memory=MEMORY_BYTES, max_suspensions=HOST_CALLS
            )
            try:
                async with (
                    monty.AsyncMonty(max_processes=1) as pool,
                    pool.checkout(limits=limits, os_policy={"sleep": "zero"}) as session,
                ):
                    await self._restore(session, state)
                    step: Any = await session.feed_start(
                        source, inputs=self._latest(cell, state), print_callback=printed
                    )
                    while not isinstance(step, monty.MontyComplete):
                        step = await self._resumed(step, state)
                    state.heap = base64.b64encode(await session.dump()).decode()
                    value = step.output
            except monty.MontyError as error:
                failure = (
                    error.display("type-msg") if hasattr(error, "display") else "the cell ran out of time or memory"
                )
                raise BackendError(
                    f"{failure}\nVariables are as before this cell. It printed: {printed.output[-300:]!r}"
                ) from None
            self._ledger.set_state(SCRATCHPAD, json.dumps(asdict(state)).encode())
        output = (printed.output + ("" if value is None else value if isinstance(value, str) else repr(value)))[
            :OUTPUT_BYTES
        ]
        grounded = bool(output.strip()) and any(self._ledger[key].grounded for key in state.parents)
        inherited = (echo for key in state.parents for echo in self._ledger[key].echoes)
        echoes = tuple(dict.fromkeys([*state.literals, *inherited]))
        return Result(output.strip() or "(no output)", parents=tuple(state.parents), echoes=echoes, grounded=grounded)

    async def _restore(self, session: "AsyncMontySession", state: _State) -> None:
        import pydantic_monty as monty

        if not state.heap:
            await session.feed_run(PRELUDE)
            return
        try:
            await session.load_session(base64.b64decode(state.heap))
        except monty.MontyError:
            self._ledger.set_state(SCRATCHPAD, json.dumps(asdict(_State())).encode())
            raise BackendError("the variables were saved by another version and are gone; run the cell again") from None

    def _latest(self, cell: ast.Module, state: _State) -> dict[str, Any]:
        wanted = any(
            isinstance(node, ast.Name) and node.id == "_" and isinstance(node.ctx, ast.Load) for node in ast.walk(cell)
        )
        usable = [
            evidence
            for evidence in self._ledger.values()
            if not evidence.failed and (evidence.grounded or evidence.tool != SCRATCHPAD)
        ]
        return {"_": self._value(usable[-1], state)} if wanted and usable else {}

    def _value(self, evidence: Evidence, state: _State) -> Any:
        state.parents = list(dict.fromkeys([*state.parents, evidence.id]))
        return plain(evidence.data)

    async def _resumed(self, step: Any, state: _State) -> Any:
        """Answer the sandbox's question: the value of a name, or the result of a function."""
        if name := getattr(step, "variable_name", None):
            if (key := aliases(self._ledger).get(name, name)) in self._ledger:
                return await step.resume(value=self._value(self._ledger[key], state))
            if name in self._gateway.offered:
                return await step.resume(value=_named(name))
            return await step.resume()
        if step.is_os_function:
            return await step.resume_not_handled()
        try:
            value = await self._called(step.function_name, step.args, step.kwargs, state)
        except (InputError, NameError) as error:
            return await step.resume({"exception": error if isinstance(error, NameError) else ValueError(str(error))})
        return await step.resume({"return_value": value})

    async def _called(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], state: _State) -> Any:
        if (tool := self._gateway.offered.get(name)) is None:
            raise NameError(f"name '{name}' is not defined")
        self._reads += 1
        if self._reads > READS_PER_CELL or len(args) > len(tool.parameters):
            raise InputError(f"a cell may make {READS_PER_CELL} reads, and {name} takes {', '.join(tool.parameters)}")
        evidence = await self._gateway.call(name, dict(zip(tool.parameters, args, strict=False)) | kwargs, Actor.MODEL)
        if evidence.failed:
            raise InputError(evidence.digest)
        return self._value(evidence, state)


def _named(name: str) -> Callable[[], None]:
    """Return a stub with this name. The sandbox knows a host function by its name alone, and asks for each call."""

    def function() -> None: ...

    function.__name__ = name
    return function
