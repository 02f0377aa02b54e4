"""A model that follows a script, served in each provider's real wire format.

It refuses what the real services are known to refuse. It proves the plumbing, and says nothing of the
quality of a diagnosis.
"""

import json
import re
from dataclasses import dataclass

from tests.support.http import Server
from tests.support.model_rules import SIGNATURE, refusal


@dataclass
class Call:
    name: str
    arguments: object


@dataclass
class Failure:
    status: int
    message: str = "it went wrong"
    code: str = "error"


@dataclass
class CutOff:
    """A reply that reaches the limit on output tokens: while it thinks or, with text, while it answers."""

    text: str = ""


def call(name, /, **arguments):
    return Call(name, arguments)


def submit(component="payment", *, facts=(), **fields):
    """`facts` holds (text, evidence, quote) triples."""
    cited = [{"text": text, "citations": [{"evidence": key, "quote": quote}]} for text, key, quote in facts]
    usual = {"outcome": "cause_found", "cause": "delay", "summary": "It is slow.", "confidence": 0.9}
    return call("submit_diagnosis", **usual | {"component": component, "facts": cited} | fields)


def agree(seen, **fields):
    """Submits triage's first fact, quoted from its brief."""
    key, fact = re.search(r"\[(e\d+)\] triage.*?\n- (.*?) \[e", seen.first, re.DOTALL).groups()
    return submit(fact.split()[0], facts=[(fact, key, fact)], **fields)


class Seen:
    """One request, whatever its format."""

    def __init__(self, body):
        self.body = body
        turns = [
            turn
            for turn in body.get("messages") or body.get("input") or body["contents"]
            if turn.get("role") != "system"
        ]
        self.texts = [text for turn in turns if (text := "\n".join(_texts(turn)))]
        self.first, self.last, self.all = self.texts[0], self.texts[-1], "\n".join(self.texts)
        self.tools = {tool.get("function", tool).get("name"): tool for tool in body.get("tools", ())}

    @property
    def evidence(self):
        """The id of the newest result."""
        return re.findall(r"\[(e\d+)\] \w+: ", self.all)[-1]


def _texts(node):
    if isinstance(node, str):
        yield node
    for child in node if isinstance(node, list) else ():
        yield from _texts(child)
    for key in ("content", "text", "output", "parts", "toolResult") if isinstance(node, dict) else ():
        yield from _texts(node.get(key))


class ScriptedModel(Server):
    """Each step is text, a `Call`, a list of calls, a `CutOff`, a `Failure`, or a function of `Seen` that gives one.

    The last step repeats. `serves` names the model behind the name that is asked for, as a gateway would hide it.
    """

    def __init__(self, *steps, serves=None, tls=None):
        super().__init__(self._answer, tls)
        self.steps, self.seen, self.base_url, self.serves = steps, [], f"{self.url}/v1", serves
        self.options = {"model": "scripted", "base_url": self.base_url}
        self.flags = ["--model", "scripted", "--base-url", self.base_url]
        self.ollama = {"show": {"model_info": {"general.architecture": "x", "x.context_length": 131_072}}}
        self.ollama["ps"] = {"models": []}

    def _answer(self, request):
        ending = re.split(r"[/:]", request.route)[-1]
        if request.route.startswith("/api/") and ending != "chat":
            return (200, self.ollama[ending]) if ending in self.ollama else (404, b"404 page not found")
        model = self.serves or request.json.get("model") or ""
        if refused := refusal(model, ending, request.json):
            return 400, refused
        self.seen.append(seen := Seen(request.json))
        step = self.steps[min(len(self.seen), len(self.steps)) - 1]
        step = step(seen) if callable(step) else step
        if isinstance(step, Failure):
            error = {"type": step.code, "code": step.code, "message": step.message}
            return step.status, {"type": "error", "error": error}, {"Retry-After": "0"}
        cut = isinstance(step, CutOff)
        step = step.text if cut else step
        text = step if isinstance(step, str) else ""
        calls = [] if isinstance(step, str) else step if isinstance(step, list) else [step]
        calls = [(f"call_{len(self.seen)}_{n}", one.name, one.arguments) for n, one in enumerate(calls)]
        if seen.body.get("stream") and ending == "completions":
            return 200, _chat_stream(text, calls, model, cut), {"Content-Type": "text/event-stream"}
        return 200, _FORMATS[ending](text, calls, model, cut)


def _encoded(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _chat_message(text, calls, model):
    functions = [
        {"index": n, "id": key, "type": "function", "function": {"name": name, "arguments": _encoded(arguments)}}
        for n, (key, name, arguments) in enumerate(calls)
    ]
    if calls and model.startswith("gemini-3"):
        functions[0]["extra_content"] = SIGNATURE
    return {"role": "assistant", "content": text or None} | ({"tool_calls": functions} if calls else {})


def _chat(text, calls, model, cut):
    finish = "length" if cut else "tool_calls" if calls else "stop"
    choice = {"index": 0, "message": _chat_message(text, calls, model), "finish_reason": finish}
    usage = {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050}
    return {"id": "c", "object": "chat.completion", "created": 1, "model": model, "choices": [choice], "usage": usage}


def _chat_stream(text, calls, model, cut):
    deltas = [{"content": word} for word in re.findall(r"\S+\s*", text)] or [_chat_message("", calls, model)]
    for delta, finish in [*((delta, None) for delta in deltas), ({}, "length" if cut else "stop")]:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices}
        yield f"data: {json.dumps(chunk)}\n\n".encode()
    yield b"data: [DONE]\n\n"


def _responses(text, calls, model, cut):
    output = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed-thought"}]
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output.append({"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content})
    for key, name, arguments in calls:
        output.append(
            {"type": "function_call", "id": f"fc_{key}", "call_id": key, "name": name, "arguments": _encoded(arguments)}
        )
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    usage = {"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050, **details}
    about = {"id": "r", "object": "response", "created_at": 1, "model": model, "status": "completed"}
    about |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}} if cut else {}
    return about | {"output": output, "usage": usage, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}


def _messages(text, calls, model, cut):
    content = [{"type": "thinking", "thinking": "Let me look.", "signature": "sealed-thought"}]
    content += [{"type": "text", "text": text}] * bool(text)
    content += [{"type": "tool_use", "id": key, "name": name, "input": arguments} for key, name, arguments in calls]
    usage = {
        "input_tokens": 100,
        "cache_read_input_tokens": 800,
        "cache_creation_input_tokens": 100,
        "output_tokens": 50,
    }
    about = {"id": "m", "type": "message", "role": "assistant", "model": model}
    stop = "max_tokens" if cut else "tool_use" if calls else "end_turn"
    return about | {"content": content, "stop_reason": stop, "usage": usage}


def _bedrock(text, calls, _model, cut):
    content = [{"text": text}] * bool(text)
    content += [{"toolUse": {"toolUseId": key, "name": name, "input": arguments}} for key, name, arguments in calls]
    usage = {"inputTokens": 1000, "outputTokens": 50, "totalTokens": 1050}
    stop = "max_tokens" if cut else "tool_use"
    return {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": stop, "usage": usage}


def _gemini(text, calls, _model, cut):
    parts = [{"text": text}] * bool(text) + [{"functionCall": {"name": name, "args": args}} for _, name, args in calls]
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 50, "totalTokenCount": 1050}
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "MAX_TOKENS" if cut else "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-2.5-flash"}


def _ollama(text, calls, model, cut):
    message = {"role": "assistant", "content": text, "thinking": "Let me look."}
    message["tool_calls"] = [{"id": key, "function": {"name": name, "arguments": args}} for key, name, args in calls]
    ending = {"done": True, "done_reason": "length" if cut else "stop", "prompt_eval_count": 1000, "eval_count": 50}
    return {"model": model, "message": message} | ending


_FORMATS = {
    "chat": _ollama,
    "completions": _chat,
    "responses": _responses,
    "messages": _messages,
    "converse": _bedrock,
    "generateContent": _gemini,
}
