"""A prompt as the body of a chat completion request."""

from typing import Any

import msgspec

from domain.dialogue.turns import Prompt, ToolCall, ToolSpec, Turn, as_object
from services.providers.openai import quirks
from services.settings.config import TOOL_OPTIONS, ServedModel

# Google's own stand-in, for a call that another model made or that a caller of `/v1` gave back.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def request_body(served: ServedModel, prompt: Prompt) -> bytes:
    model, capabilities = served.model, served.capabilities
    usual = "max_completion_tokens" if quirks.REFUSES_MAX_TOKENS.match(model) else "max_tokens"
    body: dict[str, Any] = {
        "model": model,
        "messages": _messages(model, prompt),
        capabilities.output_limit_field or usual: prompt.max_output_tokens,
    }
    if quirks.MUST_NOT_REASON.match(model):
        body["reasoning_effort"] = "none"
    if capabilities.streaming:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    if prompt.tools:
        body["tools"] = [tool_definition(tool) for tool in prompt.tools]
    if options := prompt.options.given():
        left_out = capabilities.ignored("openai", prompt.options)
        if not prompt.tools:
            left_out += TOOL_OPTIONS  # refused without tools
        body |= {name: value for name, value in options.items() if name not in left_out}
    return msgspec.json.encode(body)


def _messages(model: str, prompt: Prompt) -> list[dict[str, Any]]:
    messages = [_message(turn) for turn in prompt.turns]
    if prompt.tools and quirks.WANTS_REASONING_BACK.match(model):
        for message in messages:
            if message["role"] == "assistant":
                message["reasoning_content"] = " "  # the real one is not kept
    if quirks.WANTS_SIGNED_CALLS.match(model):
        for message in messages:
            if calls := message.get("tool_calls"):
                calls[0].setdefault("extra_content", _UNSIGNED)
    return messages


def _message(turn: Turn) -> dict[str, Any]:
    message: dict[str, Any] = {"role": turn.role, "content": turn.content}
    if turn.calls:
        message["content"] = turn.content or None
        message["tool_calls"] = [_call(call) for call in turn.calls]
    if turn.call_id is not None:
        message["tool_call_id"] = turn.call_id
    if turn.name:
        message["name"] = turn.name
    return message


def _call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    fields: dict[str, Any] = {"id": call.id, "type": "function", "function": function}
    # A state that is no object is another protocol's, from before a fallback.
    if call.state and (extra_content := as_object(call.state)):
        fields["extra_content"] = extra_content
    return fields


def tool_definition(tool: ToolSpec) -> dict[str, Any]:
    function: dict[str, Any] = {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters or {"type": "object", "properties": {}},
    }
    if tool.strict is not None:
        function["strict"] = tool.strict
    return {"type": "function", "function": function}
