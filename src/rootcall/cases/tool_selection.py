"""Keeps the prompt small however many tools there are.

The model is shown those that suit the signal, and two more with which it finds and calls the rest. The choice is
stored, since a list that changed in mid-conversation would defeat prompt caching.
"""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

from rootcall.agent.messages import lean
from rootcall.agent.recovery import arguments_of
from rootcall.agent.roles import Role
from rootcall.cases.builtin_tools import own
from rootcall.cases.runtime import Case
from rootcall.cases.tool_names import CALL_TOOL, FIND_TOOLS, OWN_TOOLS
from rootcall.core.errors import InputError
from rootcall.core.evidence import Actor, Evidence, Status
from rootcall.core.units import listed, shortened, tokens
from rootcall.gateway import Gateway
from rootcall.plugin import Policy, Result, Tool, tool

PROMPT_TOKENS = 3200  # for instructions and schemas; the promise is 3,500, and the estimate runs up to 9% low
WRAPPING_TOKENS = 21  # what a provider's format adds to each tool
FOUND = 5  # tools in one answer from find_tools
NAMED_PACKS = 25
LONGEST_GUIDANCE = 4000  # characters

# What counts for a tool, beside the rare words that it shares with the signal, which give 1 or 2 when they match well.
CITED = 3.0  # triage's findings rest on its pack
NAMED = 3.0  # the signal names its pack
FED = 1.0  # its pack had data for this case
DOWN = 2.0  # taken off if every read of its pack has failed
CROWDING = 0.4  # taken off for each tool of its pack that is on the list already
USUAL = {"prom_range": 3.0, "prom_metrics": 2.0, "prom_query": 1.0, "log_search": 2.0, "log_patterns": 2.0}

_STOP_WORDS = re.compile(
    "an|and|are|as|at|be|by|for|from|has|in|is|it|its|no|not|of|on|or|that|the|this|to|was|what|with"
)
_ALWAYS = ("python_repl", "evidence_read", "evidence_summary")
_FIRST_PACKS = {"prometheus", "kubernetes"}  # with no others, Prometheus's tools are all promised to be on the list


class SelectedTools(Gateway):
    """A view of a gateway. Every call is that gateway's to allow, under the name of the tool that it is for."""

    def __init__(self, whole: Gateway, shown: Iterable[Tool]) -> None:
        super().__init__(whole.toolbox, whole.ledger, whole.redactor, whole.window)
        self._whole, self._shown = whole, {tool.name: tool for tool in shown}

    @property
    def offered(self) -> dict[str, Tool]:
        return self._shown

    def meant(self, name: str, arguments: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
        return unwrapped(arguments) if name == CALL_TOOL else (name, arguments)

    async def call(self, name: str, arguments: Mapping[str, Any], actor: Actor) -> Evidence:
        name, arguments = self.meant(name, arguments)
        tools = self._whole.toolbox.tools
        if name not in tools and FIND_TOOLS in self._shown:
            raise InputError(f"there is no tool {shortened(name, 64)!r}; {FIND_TOOLS} searches those that there are")
        evidence = await self._whole.call(name, arguments, actor)
        summary = tools[name].summary
        if not summary or "evidence_summary" not in tools or sum(map(len, evidence.lines())) <= summary.over:
            return evidence
        brief = await self._whole.call("evidence_summary", {"id": evidence.id, "question": summary.question}, actor)
        heading = f"A summary, which cannot be cited; evidence_read has the text of {evidence.id}."
        return replace(evidence, digest=f"{heading}\n{brief.digest}") if brief.status is Status.OK else evidence


async def select_tools(case: Case, gateway: Gateway, role: Role[Any], opening: str) -> Gateway:
    """Return a gateway that shows the tools that best suit `opening`, the model's first message."""
    tools = {name: _as_shown(offered) for name, offered in gateway.offered.items()}
    clean = gateway.redactor.text  # a toolset's instructions can have credentials filled into them
    guidance = {
        pack.name: shortened(clean(pack.guidance), LONGEST_GUIDANCE) for pack in case.runtime.packs if pack.guidance
    }
    finding = finders(list(tools.values()), guidance)
    if stored := await case.ledger.state(key := f"tools/{role.name}"):
        names: list[str] = json.loads(stored)
    else:
        room = PROMPT_TOKENS - tokens(role.prompt) - (_cost(role.finish) if role.finish else 0)
        names = list(tools)
        if sum(map(_cost, _with_guidance(tools.values(), guidance))) > room:
            chosen = _choose(case, tools, guidance, opening, room - sum(map(_cost, finding)))
            names = [name for name in tools if name in chosen]
            names += [FIND_TOOLS, CALL_TOOL] if len(names) < len(tools) else []
        case.ledger.set_state(key, json.dumps(names).encode())
    known = tools | {tool.name: tool for tool in finding}
    shown = _with_guidance((known[name] for name in names if name in known), guidance)
    whole = gateway.extended(finding[:1]) if FIND_TOOLS in names else gateway
    return SelectedTools(whole, (replace(tool, description=clean(tool.description)) for tool in shown))


def _as_shown(offered: Tool) -> Tool:
    """Return a tool with the schema that a model is shown. One that was declared with a schema keeps it."""
    return offered if offered.json_schema is not None else replace(offered, json_schema=lean(offered.schema))


def _cost(schema: Any) -> int:
    parameters = schema.schema if isinstance(schema, Tool) else schema.parameters
    return tokens(json.dumps([schema.name, schema.description, parameters])) + WRAPPING_TOKENS


def _with_guidance(tools: Iterable[Tool], guidance: Mapping[str, str]) -> list[Tool]:
    """Add each pack's guidance to the description of the first of its tools."""
    remaining = dict(guidance)
    return [
        replace(tool, description=f"{tool.description}\n{remaining.pop(tool.pack)}") if tool.pack in remaining else tool
        for tool in tools
    ]


def _choose(case: Case, tools: Mapping[str, Tool], guidance: Mapping[str, str], opening: str, room: int) -> set[str]:
    def promised(candidate: Tool) -> bool:
        given_by_the_caller = not candidate.pack and candidate.name not in OWN_TOOLS
        return (
            candidate.name in _ALWAYS
            or given_by_the_caller
            or (candidate.pack == "prometheus" and packs <= _FIRST_PACKS)
        )

    packs = {candidate.pack for candidate in tools.values() if candidate.pack}
    chosen = {name for name, candidate in tools.items() if promised(candidate)}
    room -= sum(_cost(tools[name]) for name in chosen)
    scores = _scores(case, [candidate for name, candidate in tools.items() if name not in chosen], opening)
    taken: Counter[str] = Counter()
    while scores:
        best = tools[max(scores, key=lambda name: scores[name] - CROWDING * taken[tools[name].pack])]
        del scores[best.name]
        if (cost := _cost(best if taken[best.pack] else _with_guidance([best], guidance)[0])) <= room:
            room -= cost
            chosen.add(best.name)
            taken[best.pack] += 1
    return chosen


def _scores(case: Case, tools: Sequence[Tool], opening: str) -> dict[str, float]:
    opening_words, known = set(_words(opening)), case.gateway.toolbox.tools
    read = {
        key: known[evidence.tool].pack
        for key, evidence in case.ledger.items()
        if evidence.tool in known and not evidence.failed
    }
    cited = {read[key] for key in re.findall(r"\be\d+\b", opening) if key in read}
    fed = {pack for key, pack in read.items() if case.ledger[key].status is Status.OK}
    down = {known[evidence.tool].pack for evidence in case.ledger.values() if evidence.tool in known} - set(
        read.values()
    )
    asked = set(_words(" ".join([case.signal.title, case.signal.text, *case.signal.labels.values()])))
    asked |= set(_words(opening.rpartition("\n\n")[2])) if not case.opened.report else set()
    of_signal, of_brief = _matches(tools, asked), _matches(tools, opening_words)
    return {
        tool.name: 2 * of_signal[tool.name]
        + of_brief[tool.name] / 2
        + CITED * (tool.pack in cited)
        + FED * (tool.pack in fed or not tool.pack)
        + NAMED * (not asked.isdisjoint(_words(tool.pack)))
        + USUAL.get(tool.name, 0)
        - DOWN * (tool.pack in down)
        - (tool.policy is Policy.ASK)
        for tool in tools
    }


def _words(text: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    words = (word for word in re.findall(r"[a-z][a-z0-9]+", spaced) if not _STOP_WORDS.fullmatch(word))
    return [re.sub(r"(?<=...)(ing|ed|es|e|s)$", "", word) for word in words]


def _matches(tools: Sequence[Tool], words: set[str]) -> dict[str, float]:
    """Score each tool by its words. Rare words count for more, and double in a name; length earns nothing."""
    named = {tool.name: set(_words(f"{tool.pack} {tool.name}")) for tool in tools}
    texts = {
        tool.name: named[tool.name] | set(_words(" ".join([tool.description, *tool.parameters]))) for tool in tools
    }
    counts = Counter(word for text in texts.values() for word in text)
    return {
        name: sum(math.log(1 + len(tools) / counts[word]) * (1 + (word in named[name])) for word in text & words)
        / math.sqrt(len(text) + 10)
        for name, text in texts.items()
    }


def finders(tools: Sequence[Tool], guidance: Mapping[str, str]) -> list[Tool]:
    """Return `find_tools`, which searches these tools, and `call_tool`, which is only a schema."""
    by_pack: dict[str, list[str]] = defaultdict(list)
    for candidate in tools:
        by_pack[candidate.pack].append(candidate.name)

    def find_tools(query: Annotated[str, "a few words; none lists every name"] = "") -> Result:
        scores = _matches(tools, set(_words(query)))
        ranked = sorted(tools, key=lambda tool: (tool.name != query.strip(), -scores[tool.name]))
        if found := [tool for tool in ranked if scores[tool.name] or tool.name == query.strip()]:
            lines = [_entry(tool) for tool in _with_guidance(found[:FOUND], guidance)]
            lines += [f"Also: {listed([tool.name for tool in found[FOUND:]], 20)}"] if len(found) > FOUND else []
        else:
            lines = [f"{pack or 'this case'}: {listed(names, 20)}" for pack, names in by_pack.items()]
        return Result("\n".join(lines), grounded=False)

    def call_tool(name: str, arguments: dict[str, Any]) -> None:
        """Call a tool that find_tools gave."""

    packs = listed([pack for pack in by_pack if pack], NAMED_PACKS)
    find_tools.__doc__ = f"Search the tools that are not listed here. There are tools for {packs}."
    return [own(tool(find_tools, digest=str)), tool(call_tool)]


def _entry(candidate: Tool) -> str:
    schema = {key: candidate.schema[key] for key in ("properties", "required") if candidate.schema.get(key)}
    approval = " (needs approval)" if candidate.policy is Policy.ASK else ""
    parameters = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
    return f"{candidate.name}{approval}: {candidate.description} {parameters}"


def unwrapped(given: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
    """Return the name and arguments of a `call_tool` call. Arguments may be sent as text, or beside the name."""
    name, inner = given.get("name"), given.get("arguments")
    if not isinstance(name, str) or not isinstance(inner, Mapping | str | None):
        raise InputError(f"{CALL_TOOL} takes a tool's name, and its arguments as an object")
    beside = {key: value for key, value in given.items() if key not in ("name", "arguments")}
    return name, beside | dict(arguments_of(inner) if isinstance(inner, str) else inner or {})
