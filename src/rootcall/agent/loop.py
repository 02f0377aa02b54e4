"""The one loop: ask the model, run its reads, and end in a named way."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from enum import StrEnum
from typing import Any, Generic

from rootcall.agent.conversation import Conversation
from rootcall.agent.messages import Message, Part, ToolSchema, result_of
from rootcall.agent.models import (
    AMPLE_OUTPUT,
    CUT_OFF,
    LEAST_USEFUL_WINDOW,
    SAFE_OUTPUT,
    Fallbacks,
    ModelError,
    Reply,
    Request,
    TooLongError,
)
from rootcall.agent.recovery import arguments_of, first_object, recovered
from rootcall.agent.roles import Outcome, Role
from rootcall.agent.scratchpad import SCRATCHPAD, aliases
from rootcall.core.errors import InputError
from rootcall.core.events import EventKind
from rootcall.core.evidence import Actor, Evidence
from rootcall.core.frozen import frozen
from rootcall.core.report import Usage
from rootcall.core.units import shortened, tokens
from rootcall.gateway import Gateway
from rootcall.store.store import add_usage

MOST_CALLS = 12  # in one turn
IDLE_TURNS = 2  # in a row, each asking nothing new, before the run is closed
NUDGES = 2
LEAST_ROOM = 500  # tokens; with less for its messages, a model cannot even be told the signal
SHRINK = 0.6  # what is kept of a conversation that was too long
FULL = 0.85  # of the room, since tokens are estimated from characters
GROWTH = 4  # how many times the output tokens a reply gets once one was cut off
MOST_OUTPUT = 32_000  # tokens; more would outlast a request's timeout
_PAGING = ("limit", "step")  # arguments that a stuck model varies without learning anything


class Exit(StrEnum):
    FINISHED = "finished"
    OUT_OF_TURNS = "it used all of its turns without concluding"
    NO_PROGRESS = "it kept repeating itself without concluding"
    OUT_OF_TIME = "it ran past the deadline (agent.deadline)"
    OUT_OF_MONEY = "it reached the cost cap (agent.max_cost)"
    FAILED = "it failed"


@frozen
class Ending(Generic[Outcome]):
    exit: Exit
    outcome: Outcome | None = None
    detail: str = ""

    @property
    def why(self) -> str:
        return self.detail or self.exit.value


class Loop(Generic[Outcome]):
    def __init__(
        self, role: Role[Outcome], models: Fallbacks, gateway: Gateway, on_text: Callable[[str], None] | None = None
    ) -> None:
        self._role, self._models, self._gateway, self._on_text = role, models, gateway, on_text
        self._ledger = gateway.ledger
        self._conversation = Conversation(role.name, gateway)
        offered = gateway.offered.values() if role.reads else ()
        self._tools = [
            ToolSchema(name=tool.name, description=tool.description, parameters=tool.schema) for tool in offered
        ]
        self._tools += [role.finish] if role.finish else []
        self._asked: set[str] = set()
        self._answered: dict[str, str] = {}
        self._unreported: dict[str, Evidence] = {}
        self._idle = self._nudged = 0
        self._costs: list[float] = []
        self._clock, self._turn_began = gateway.clock, 0.0
        self._run: str | None = None
        self._ceiling = float("inf")
        self._output_raised = False
        self._limiting_setting = ""  # a setting that is too small, and so may be why the model does not conclude

    async def run(self, text: str, name: str | None = None) -> Ending[Outcome]:
        """Run the loop until it ends. A run with a `name` resumes where an earlier one of that name stopped."""
        await self._conversation.load()
        replies = self._conversation.begin(self._gateway.redactor.text(text), name)
        self._run = name
        earlier = await self._earlier_turns() if replies else []
        self._costs, self._turn_began = [turn.get("cost") or 0.0 for turn in earlier], self._clock.now()
        budget, used = self._role.budget, sum(turn.get("seconds", 0.0) for turn in earlier)
        allowed = budget.deadline + budget.max_turns * self._models.current.max_wait - used
        try:
            async with self._clock.timeout_at(self._turn_began + allowed):
                return await self._turns(replies)
        except TimeoutError:
            return Ending(Exit.OUT_OF_TIME)
        except ModelError as error:
            return Ending(Exit.FAILED, detail=self._gateway.redactor.text(str(error)))

    async def _earlier_turns(self) -> list[dict[str, Any]]:
        """Return the details of a resumed run's turns, whose cost and time still count against its caps."""
        turns = (event.details for event in await self._ledger.events() if event.kind is EventKind.TURN)
        return [turn for turn in turns if (turn.get("role"), turn.get("run")) == (self._role.name, self._run)]

    async def _turns(self, replies: list[Message]) -> Ending[Outcome]:
        unanswered = replies.pop() if replies and self._conversation.messages[-1].speaker == "model" else None
        its_cost = [self._costs.pop()] if unanswered and self._costs else []
        self._restore(replies)
        turn = len(replies)
        while sum(self._costs) < self._role.budget.max_cost:
            turn += 1
            closing = self._reason_to_close(turn)
            self._costs += its_cost if unanswered else []
            message, unanswered = unanswered or await self._ask(last=closing is not None), None
            acted = [await self._read(call) for call in message.calls[:MOST_CALLS] if call.tool in self._role.live]
            results, outcome = self._finish(message, acted, last=closing is not None)
            if outcome is not None:
                return Ending(Exit.FINISHED, outcome)
            if closing:
                why = f"{closing.value}: {results[0].text}" if results else closing.value
                return Ending(closing, detail=f"{why}; {self._limiting_setting}" if self._limiting_setting else why)
            if message.calls:
                self._conversation.tell(await self._answer(message.calls, results, acted))
            else:
                self._nudged += 1
                self._conversation.tell([], results[0].text if results else f"Use the tools, or {self._demand}.")
        return Ending(Exit.OUT_OF_MONEY)

    def _restore(self, replies: list[Message]) -> None:
        """Restore an interrupted run's state: what was rejected, and which results the model has not seen yet."""
        for call in (call for message in replies for call in message.calls if self._finishes(call)):
            with contextlib.suppress(InputError):
                self._role.accept(arguments_of(call.text), False)
        if self._conversation.messages[-1].calls:
            history = " ".join(part.text for message in self._conversation.messages for part in message.parts)
            unreported = (
                evidence
                for evidence in self._ledger.values()
                if evidence.actor is Actor.MODEL and f"[{evidence.id}]" not in history
            )
            self._unreported = {
                _call_key(evidence.tool, evidence.arguments): evidence for evidence in unreported if not evidence.failed
            }

    @property
    def _demand(self) -> str:
        return f"call {self._role.finish.name}" if self._role.finish else "answer in plain text"

    def _reason_to_close(self, turn: int) -> Exit | None:
        budget = self._role.budget
        if self._idle >= IDLE_TURNS or self._nudged >= NUDGES:
            return Exit.NO_PROGRESS
        if self._costs and sum(self._costs) + 2 * self._costs[-1] > budget.max_cost:
            return Exit.OUT_OF_MONEY
        return Exit.OUT_OF_TURNS if turn >= budget.max_turns else None

    async def _ask(self, *, last: bool) -> Message:
        closing = f"This is your last turn: {self._demand} now, with what you have." if last else ""
        if closing:
            self._conversation.tell([], closing)
        while True:
            try:
                message = await self._reply(closing)
                break
            except TooLongError:
                self._ceiling = self._conversation.size * SHRINK
            except ModelError as error:
                self._models.move_on(error)
                self._ceiling, self._output_raised, self._limiting_setting = float("inf"), False, ""
        self._conversation.add(message)
        await self._ledger.flush()
        return message

    async def _reply(self, closing: str) -> Message:
        """Return the model's reply.

        One that is cut off is asked for once more with a higher token limit, unless the limit was configured.
        """
        model = self._models.current
        await model.prepare()
        request = self._request(closing)
        reply = await self._call(request)
        if reply.cut_off and not self._output_raised and sum(self._costs) < self._role.budget.max_cost:
            self._output_raised = True
            if (larger := self._request(closing)).max_output_tokens > request.max_output_tokens:
                self._ledger.note(EventKind.NOTICE, "the reply was cut off, so it is asked for again with more tokens")
                if self._on_text and reply.message.text:
                    self._on_text("…\n\n")
                reply = await self._call(larger)
        if not reply.cut_off:
            return reply.message
        if reply.message.is_silent:
            raise ModelError(f"{model.name}: {CUT_OFF}")
        self._limiting_setting = CUT_OFF
        if self._role.finish or reply.message.calls:
            return reply.message
        note = Part(kind="text", text=f"[Incomplete: {CUT_OFF}.]")
        if self._on_text:
            self._on_text(f"\n{note.text}")
        return reply.message.model_copy(update={"parts": (*reply.message.parts, note)})

    async def _call(self, request: Request) -> Reply:
        """Call the model, record what that cost, and return its reply with the calls that it wrote as text."""
        await self._ledger.flush()  # so that a crash repeats no call but this one
        reply = await self._models.reply(request)
        message = recovered(reply.message, [tool.name for tool in self._tools])
        usage = reply.usage + Usage(tool_calls=sum(not self._finishes(call) for call in message.calls))
        self._costs.append(usage.cost or 0.0)
        self._ledger.write(lambda db: add_usage(db, self._ledger.case, usage))
        name = self._models.current.name
        seconds, self._turn_began = round(self._clock.now() - self._turn_began, 3), self._clock.now()
        details = {"role": self._role.name, "run": self._run, "model": name, "seconds": seconds}
        self._ledger.note(EventKind.TURN, f"{name} replied", **details, **usage.model_dump())
        return replace(reply, message=message)

    def _request(self, closing: str) -> Request:
        """Build the next request, first compacting the conversation if it does not fit the current model."""
        model, role, window = self._models.current, self._role, self._models.current.context_window
        configured = model.max_output_tokens or role.budget.max_output_tokens
        output = min(configured or min(max(window // 8, SAFE_OUTPUT), AMPLE_OUTPUT), window // 4)
        fixed = tokens(role.prompt) + sum(tokens(str(tool)) for tool in self._tools)
        room = int(min((window - output - fixed) * FULL, self._ceiling))
        if self._conversation.size > room:
            if room < LEAST_ROOM / (1 if self._ceiling == float("inf") else 2):
                raise ModelError(
                    f"{model.name} has too little context for rootcall's {fixed} tokens of instructions and this case; "
                    "serve it with more, and set context_window in its entry under 'models'"
                )
            self._conversation.compact(max(min(room, LEAST_ROOM), int(room * SHRINK)), closing)
            self._answered.clear()
            self._ledger.note(EventKind.NOTICE, "the conversation was compacted to fit the model's context")
            if window < LEAST_USEFUL_WINDOW:
                self._limiting_setting = (
                    f"its context of {window:,} tokens could not hold what it read; raise context_window"
                )
        if self._output_raised and not configured:
            free = window - int((fixed + self._conversation.size) / FULL)
            output = max(output, min(output * GROWTH, MOST_OUTPUT, free))
        force = role.finish.name if closing and role.finish else None
        return Request(
            role.prompt, self._conversation.messages, self._tools, output, force, self._on_text, self._ledger.case
        )

    def _finishes(self, call: Part) -> bool:
        return self._role.finish is not None and call.tool == self._role.finish.name

    def _finish(self, message: Message, acted: list[Part], *, last: bool) -> tuple[list[Part], Outcome | None]:
        """Return the outcome, if the message ends the run, or else why each attempt to end it did not."""
        role, refusals = self._role, []
        if role.finish is None:
            return [], role.accept(message.text, last) if message.text and not message.calls else None
        attempts = [call for call in message.calls if self._finishes(call)]
        if not message.calls and (written := first_object(message.text)):
            attempts = [Part(kind="call", text=json.dumps(written))]
        for call in attempts:
            try:
                if not last and any(result.failed for result in acted):
                    raise InputError("Not finished, since another call of this turn failed.")
                return [], role.accept(self._gateway.redactor.data(arguments_of(call.text)), last)
            except InputError as error:
                self._ledger.note(EventKind.NOTICE, f"{role.finish.name} was sent back: {shortened(str(error), 300)}")
                refusals.append(result_of(call, str(error), failed=True))
        return refusals, None

    async def _answer(self, calls: list[Part], refusals: list[Part], acted: list[Part]) -> list[Part]:
        """Run a turn's calls, and return their results.

        Reads run together, and then the scratchpad, so that it can use their results.
        """
        known = len(self._asked)
        others = [call for call in calls if not self._finishes(call)]
        reads = [call for call in others if call.call_id not in {result.call_id for result in acted}]
        allowed = MOST_CALLS - len(acted)
        results = [*refusals, *acted] + [
            result_of(call, f"At most {MOST_CALLS} calls a turn.", failed=True) for call in reads[allowed:]
        ]
        results += await _all(self._read(call) for call in reads[:allowed] if call.tool != SCRATCHPAD)
        results += [await self._read(call) for call in reads[:allowed] if call.tool == SCRATCHPAD]
        self._asked |= {refusal.text for refusal in refusals}
        self._idle = self._idle + 1 if len(self._asked) == known and all(part.failed for part in acted) else 0
        order = [call.call_id for call in calls]
        return [self._aliased(result) for result in sorted(results, key=lambda result: order.index(result.call_id))]

    def _aliased(self, result: Part) -> Part:
        """Give a result its name in the scratchpad, which is settled only once the turn's reads have all ended."""
        for alias, key in aliases(self._ledger).items():
            if result.text.startswith(heading := f"[{key}] {self._ledger[key].tool}"):
                return result.model_copy(update={"text": f"[{key}] {alias}{result.text.removeprefix(heading)}"})
        return result

    async def _read(self, call: Part) -> Part:
        try:
            name, arguments = self._gateway.meant(call.tool, arguments_of(call.text))
            exact = _call_key(name, arguments)
            self._asked.add(_call_key(name, {k: v for k, v in arguments.items() if k not in _PAGING}))
            if exact in self._answered:
                return result_of(
                    call, f"You have this already, as {self._answered[exact]}. Ask something new, or {self._demand}."
                )
            if not self._role.reads:
                raise InputError(f"there is no tool {call.tool!r}; {self._demand}")
            evidence = self._unreported.pop(exact, None) or await self._gateway.call(name, arguments, Actor.MODEL)
        except InputError as error:
            return result_of(call, str(error), failed=True)
        if not evidence.failed and name not in (SCRATCHPAD, *self._role.live):
            self._answered[exact] = evidence.id
        return result_of(call, evidence.brief(), failed=evidence.failed)


def _call_key(tool: str, arguments: Mapping[str, Any]) -> str:
    return json.dumps([tool, {name: value for name, value in arguments.items() if value is not None}], sort_keys=True)


async def _all(reads: Iterable[Awaitable[Part]]) -> list[Part]:
    """Await all the reads. If one raises, as to wait for approval, the others still finish first."""
    results = await asyncio.gather(*reads, return_exceptions=True)
    if error := next((result for result in results if isinstance(result, BaseException)), None):
        raise error
    return [result for result in results if isinstance(result, Part)]
