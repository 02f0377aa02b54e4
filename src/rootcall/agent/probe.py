"""Tries a model as a case would use it: with a tool, and with a second turn that holds the tool's result."""

from rootcall.agent.concessions import Concession
from rootcall.agent.hosted import HostedModel
from rootcall.agent.messages import Message, ToolSchema, result_of
from rootcall.agent.models import CUT_OFF, LEAST_USEFUL_WINDOW, ModelError, Request
from rootcall.agent.recovery import recovered

PROBE_TOKENS = 2000  # enough for a model that thinks first

_TOOL = ToolSchema(
    name="status",
    description="Read a service's status.",
    parameters={"type": "object", "properties": {"service": {"type": "string"}}, "required": ["service"]},
)


async def probe_model(model: HostedModel, *, tools: bool = True) -> str:
    """Return what the model did and what will hold it back, or raise `ModelError`."""
    await model.prepare()
    limit = min(model.max_output_tokens or PROBE_TOKENS, model.context_window // 4)

    async def ask(*messages: Message) -> Message:
        reply = await model.reply(Request("Be brief.", messages, [_TOOL] if tools else [], limit))
        if reply.cut_off and reply.message.is_silent:
            raise ModelError(f"{model.name}: {CUT_OFF}")
        return recovered(reply.message, [_TOOL.name])

    if not tools:
        await ask(Message.of("Reply with one word."))
        return f"{model.name} answered"
    question = Message.of("Call the status tool for the service named api. Then give its status in one word.")
    first = await ask(question)
    if first.calls:
        await ask(question, first, Message(speaker="user", parts=tuple(result_of(call, "up") for call in first.calls)))
        notes = [f"{model.name} answered, called a tool and took its result"]
    else:
        notes = [f"{model.name} answered, but did not call the tool that it was asked to, so it may read nothing"]
    if model.context_window < LEAST_USEFUL_WINDOW:
        notes.append(
            f"its context of {model.context_window:,} tokens will hold few results; {LEAST_USEFUL_WINDOW:,} would"
        )
    if Concession.NO_REASONING in model.concessions:
        notes.append("its server takes tools only with reasoning off; the Responses API has no such limit")
    return "; ".join(notes)
