"""A prompt as the body of a request to `/api/chat`."""

from typing import Any

import msgspec

from domain.dialogue.turns import Prompt, Turn, as_object
from services.providers.base import ProviderError
from services.providers.openai.request import tool_definition
from services.settings.config import TOOL_OPTIONS, ServedModel

_SAMPLING = {"temperature", "top_p", "seed", "stop", "presence_penalty", "frequency_penalty"}


def request_body(served: ServedModel, prompt: Prompt) -> bytes:
    left_out = served.capabilities.ignored("openai", prompt.options)
    given = {name: value for name, value in prompt.options.given().items() if name not in left_out}
    if unmet := [name for name in TOOL_OPTIONS if name in given]:
        raise ProviderError(f"Ollama cannot honour `{unmet[0]}`.", "invalid")
    sampling = {name: value for name, value in given.items() if name in _SAMPLING}
    body: dict[str, Any] = {
        "model": served.model,
        "messages": _messages(prompt.turns),
        "stream": served.capabilities.streaming,
        "options": sampling | {"num_predict": prompt.max_output_tokens},
        "truncate": False,  # else it drops the oldest messages
        "shift": False,  # else it drops the prompt's start, to make room for the rest or the answer
    }
    if prompt.tools:
        body["tools"] = [tool_definition(tool) for tool in prompt.tools]
    if effort := given.get("reasoning_effort"):
        body["think"] = False if effort == "none" else effort
    match given.get("response_format"):
        case {"type": "json_schema", "json_schema": {"schema": schema}}:
            body["format"] = schema
        case {"type": "json_object" | "json_schema"}:
            body["format"] = "json"
    return msgspec.json.encode(body)


def _messages(turns: list[Turn]) -> list[dict[str, Any]]:
    messages = []
    tool_names: dict[str, str] = {}
    for turn in turns:
        message: dict[str, Any] = {"role": turn.role, "content": turn.content}
        for call in turn.calls:
            tool_names[call.id] = call.name
            function = {"name": call.name, "arguments": as_object(call.arguments) or {}}
            message.setdefault("tool_calls", []).append({"id": call.id, "function": function})
        if turn.call_id is not None:
            message |= {"tool_call_id": turn.call_id, "tool_name": tool_names.get(turn.call_id, "")}
        messages.append(message)
    return messages
