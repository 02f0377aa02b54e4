"""What hosted models refuse, in their own words. The rules come from vendors' documents and their users' reports."""

SIGNATURE = {"google": {"thought_signature": "c2VhbGVkIHRob3VnaHQ="}}
_SKIPPED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def refusal(model, api, body):
    """Return the body of the 400 that this model would answer with, or None."""
    if not (message := next(_RULES.get(api, lambda *_: iter(()))(model, body), None)):
        return None
    error = {"error": {"type": "invalid_request_error", "message": message}}
    return [error] if model.startswith("gemini") else error


def _of_chat(model, body):
    with_calls = [turn for turn in body["messages"] if turn.get("tool_calls")]
    if model.startswith(("gpt-5", "gpt-6", "o3")):
        if "max_tokens" in body:
            yield "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens'."
        if body.get("temperature", 1) != 1:
            yield "Unsupported value: 'temperature' does not support this value. Only the default (1) is supported."
    if model.startswith(("gpt-5.6", "gpt-6")) and body.get("tools") and body.get("reasoning_effort") != "none":
        yield (
            f"Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        )
    signatures = [turn["tool_calls"][0].get("extra_content") for turn in with_calls]
    if model.startswith("gemini-3") and any(signature not in (SIGNATURE, _SKIPPED) for signature in signatures):
        yield "Function call is missing a thought_signature in functionCall parts."
    if model.startswith("deepseek") and any("reasoning_content" not in turn for turn in with_calls):
        yield "The `reasoning_content` in the thinking mode must be passed back to the API."
    if model.startswith("mistral"):
        fields = [*body, *(name for turn in with_calls for name in (*turn, *turn["tool_calls"][0]))]
        for name in {"max_completion_tokens", "stream_options", "extra_content"}.intersection(fields):
            yield f"Extra inputs are not permitted: {name}"
    if model == "vllm-with-no-parser" and body.get("tool_choice") == "auto":
        yield '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'


def _of_responses(model, body):
    if model.startswith("gpt-4") and body.get("include"):
        yield "Encrypted content is not supported with this model."
    if model.startswith("gpt-35"):
        yield "The requested operation is unsupported."
    for item, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
        is_answered = following.get("type") == "function_call" or following.get("role") == "assistant"
        if item.get("type") == "reasoning" and not is_answered:
            yield "Item of type 'reasoning' was provided without its required following item."


def _of_messages(_model, body):
    if any(turn["role"] == "assistant" and turn["content"][-1]["type"] == "thinking" for turn in body["messages"]):
        yield "The final block in an assistant message cannot be `thinking`."


_RULES = {"completions": _of_chat, "responses": _of_responses, "messages": _of_messages}
