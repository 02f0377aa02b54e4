"""Ollama's own API. Its Chat Completions cannot ask for a context size, and silently drops what does not fit."""

import json
from typing import Any

import httpx2

from rootcall.agent.completions import Completions, messages_of
from rootcall.agent.concessions import Concessions
from rootcall.agent.drafts import Draft
from rootcall.agent.exchange import loosely, refusal, unreachable
from rootcall.agent.models import LEAST_USEFUL_WINDOW, ModelError, Request

ASKING_SECONDS = 10  # neither question loads a model


class Ollama(Completions):
    _STREAM_TYPE = "ndjson"
    _API = "Ollama"
    window = 0
    """The context size that each request asks for."""

    async def measure(self) -> bool:
        """Settle the context size. Return False if the server does not have this API, as behind some gateways."""
        about, running = await self._asked("POST", "show", {"model": self._choice.name}), await self._asked("GET", "ps")
        if "model_info" not in about and "models" not in running:
            return False
        names = self._choice.name, f"{self._choice.name}:latest"
        loaded = [model.get("context_length") or 0 for model in running.get("models") or () if model["name"] in names]
        # Asking for another size than is loaded would reload the model, for everyone who shares it.
        shared = next((size for size in loaded if size >= LEAST_USEFUL_WINDOW), None)
        facts = about.get("model_info") or {}
        trained = facts.get(f"{facts.get('general.architecture')}.context_length")
        wanted = self._choice.given_window or shared or self._choice.context_window
        self.window = min(wanted, trained or wanted)
        return True

    async def _asked(self, method: str, name: str, body: dict[str, str] | None = None) -> dict[str, Any]:
        try:
            response = await self._client.request(method, self._api(name), json=body, timeout=ASKING_SECONDS)
        except httpx2.RemoteProtocolError:
            return {}
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise unreachable(self._choice, self._base, error) from None
        reply = loosely(response.content)
        if response.status_code == 404 and isinstance(reply, dict) and self._choice.name in str(reply.get("error")):
            raise ModelError(f"Ollama has no model {self._choice.name}; run `ollama pull {self._choice.name}`")
        if response.is_server_error:
            raise refusal(self._choice, response.status_code, reply, None)
        return reply if response.is_success and isinstance(reply, dict) else {}

    def _api(self, name: str) -> str:
        base = httpx2.URL(self._base)
        return str(base.copy_with(path=f"{base.path.rstrip('/').removesuffix('/v1')}/api/{name}"))

    def _url(self) -> str:
        return self._api("chat")

    def _body(self, request: Request, concessions: Concessions) -> dict[str, Any]:
        options: dict[str, float] = {"num_ctx": self.window, "num_predict": request.max_output_tokens}
        if self._choice.entry.temperature is not None:
            options["temperature"] = self._choice.entry.temperature
        tools = {call.call_id: call.tool for message in request.messages for call in message.calls}
        return {
            "model": self._choice.name,
            "messages": [_own_form(turn, tools) for turn in messages_of(request, self._choice.name)],
            "tools": [{"type": "function", "function": tool.model_dump()} for tool in request.tools],
            "stream": bool(request.on_text),
            "options": options,
            "truncate": False,  # so that it refuses what does not fit, and the loop compacts it
            "shift": False,
        }

    def _take_line(self, line: bytes, draft: Draft) -> None:
        if line.strip():
            self._take(json.loads(line), draft)

    def _take(self, reply: Any, draft: Draft) -> None:
        message = self._checked(reply)["message"]
        draft.add(message | {"reasoning": message.get("thinking")}, whole=True)
        if reply.get("done"):
            draft.finish = reply.get("done_reason") or "stop"
            draft.usage = {
                "prompt_tokens": reply.get("prompt_eval_count"),
                "completion_tokens": reply.get("eval_count"),
            }


def _own_form(turn: dict[str, Any], tools: dict[str, str]) -> dict[str, Any]:
    own = {"role": turn["role"], "content": turn["content"] or ""}
    if turn.get("reasoning"):
        own["thinking"] = turn["reasoning"]
    if key := turn.get("tool_call_id"):
        own |= {"tool_call_id": key, "tool_name": tools.get(key, "")}
    for call in turn.get("tool_calls", ()):
        function = call["function"] | {"arguments": json.loads(call["function"]["arguments"])}
        own.setdefault("tool_calls", []).append({"id": call["id"], "function": function})
    return own
