"""The tools that belong to a case and not to a pack: its evidence, what triage read, and its scratchpad."""

import asyncio
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from rootcall.agent.messages import Message
from rootcall.agent.models import CUT_OFF, ModelError, Request
from rootcall.agent.scratchpad import Scratchpad
from rootcall.cases.record_tools import RecordTools
from rootcall.cases.retrieval import advice_tools
from rootcall.cases.runtime import Case
from rootcall.core.errors import BackendError
from rootcall.core.report import Report, Usage
from rootcall.core.units import CHARS_PER_TOKEN
from rootcall.gateway import Gateway
from rootcall.gateway.digest import page
from rootcall.plugin import Result, Tool, tool
from rootcall.store.store import add_usage
from rootcall.triage.inputs import TriageInput

SUMMARY_TOKENS = 2000  # the prompt asks for 150 words, but a model may think first
SUMMARY_INPUT_TOKENS = 24_000


async def with_builtin_tools(case: Case, inputs: TriageInput | None = None, report: Report | None = None) -> Gateway:
    from rootcall.cases.triage_tools import TriageTools  # an answer with no model needs none of its imports

    ledger, summariser = case.ledger, case.runtime.summariser

    def evidence_read(
        id: str,  # noqa: A002
        search: Annotated[str, "keep lines that hold this"] = "",
        offset: Annotated[int, Field(ge=0)] = 0,
    ) -> Result:
        """Page through, or search, the whole of an earlier result."""
        source = ledger.find(id)
        text = page(source.lines(), offset, search) or None
        return Result(
            text, source.window, source.cut, parents=(source.id,), echoes=source.echoes, grounded=source.grounded
        )

    async def evidence_summary(id: str, question: str) -> Result:  # noqa: A002
        """Have a small model read a long result. Its words cannot be cited: cite the result itself."""
        assert summariser is not None
        source = ledger.find(id)
        text = "\n".join([source.digest, *source.lines()])
        await summariser.prepare()
        room = min(SUMMARY_INPUT_TOKENS, summariser.context_window // 2) * CHARS_PER_TOKEN
        message = Message.of(f"Question: {case.runtime.redactor.text(question)}\n\nData:\n{text[:room]}")
        try:
            limit = min(summariser.max_output_tokens or SUMMARY_TOKENS, summariser.context_window // 4)
            reply = await summariser.reply(Request(case.runtime.prompts.of("summariser"), [message], [], limit))
        except ModelError as error:
            raise BackendError(str(error)) from None
        ledger.write(lambda db: add_usage(db, case.id, Usage(**reply.usage.model_dump() | {"turns": 0})))
        if reply.cut_off and reply.message.is_silent:
            raise BackendError(f"{summariser.name}: {CUT_OFF}")
        cut = f"it read the first {room} of {len(text)} characters" if len(text) > room else None
        return Result(reply.message.text, cut=CUT_OFF if reply.cut_off else cut, parents=(source.id,), grounded=False)

    tools = [tool(evidence_read, digest=str), *([tool(evidence_summary)] if summariser else [])]
    tools += await asyncio.to_thread(advice_tools, case)
    if inputs:
        tools += RecordTools(inputs, report.onset if report else None).tools()
    tools += [made for made in TriageTools(case, inputs, report).tools() if made.name not in case.gateway.toolbox.tools]
    readers = case.gateway.extended(map(own, tools))
    return readers.extended([own(tool(Scratchpad(readers).python_repl))])


def own(made: Tool) -> Tool:
    """Allow a built-in tool for confined callers. It reads only the ledger; its other calls pass the gateway."""
    return replace(made, confined=lambda _arguments, _namespaces: True)
