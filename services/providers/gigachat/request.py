"""A prompt in GigaChat's form."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from domain.dialogue.turns import Prompt, ToolCall, ToolSpec, Turn, as_data, as_object
from services.providers.gigachat.schema import narrowed
from services.settings.config import TOOL_OPTIONS, ServedModel

Fields = dict[str, Any]

LEAST_TEMPERATURE = 0.0001  # it must be above 0, and any below 0.001 means no sampling


def chat_payload(served: ServedModel, prompt: Prompt) -> Fields:
    ignored = served.capabilities.ignored("gigachat", prompt.options)
    options = {name: value for name, value in prompt.options.given().items() if name not in ignored}
    fields = {name: value for name, value in options.items() if name not in TOOL_OPTIONS}
    if fields.get("temperature") == 0:
        fields["temperature"] = LEAST_TEMPERATURE
    match options.get("response_format"):
        case {"type": "json_schema", "json_schema": {"schema": schema} as wanted}:
            strict = bool(wanted.get("strict"))
            fields["response_format"] = {"type": "json_schema", "schema": schema, "strict": strict}
    if prompt.tools:
        fields["functions"] = [_function(tool) for tool in prompt.tools]
        match options.get("tool_choice"):
            case {"function": {"name": name}}:
                fields["function_call"] = {"name": name}
            case _:
                fields["function_call"] = "auto"
    return {
        "model": served.model,
        "messages": list(_messages(prompt.turns)),
        "max_tokens": prompt.max_output_tokens,
        # These are sent as they are. The SDK's own model of a function drops a nested `required`.
        "additional_fields": fields,
    }


def _function(tool: ToolSpec) -> Fields:
    description = tool.description or tool.name
    return {"name": tool.name, "description": description, "parameters": narrowed(tool.parameters)}


def _messages(turns: Sequence[Turn]) -> Iterator[Fields]:
    """One system message, first; and one call a turn, with its result right after it."""
    if system := [turn.content for turn in turns if turn.role == "system"]:
        yield {"role": "system", "content": "\n\n".join(system)}
    spoken = [turn for turn in turns if turn.role != "system"]
    called = {call.id for turn in spoken for call in turn.calls}
    for at, turn in enumerate(spoken):
        if turn.calls:
            following = takewhile(lambda each: each.role == "tool", spoken[at + 1 :])
            results = {each.call_id: each.content for each in following}
            for number, call in enumerate(turn.calls):
                yield _call(call, "" if number else turn.content)
                yield _result(call, results.get(call.id, ""))
        elif turn.role != "tool":
            yield {"role": turn.role, "content": turn.content}
        elif turn.call_id not in called:
            yield {"role": "user", "content": turn.content}


def _call(call: ToolCall, text: str) -> Fields:
    function = {"name": call.name, "arguments": as_object(call.arguments) or {}}
    # A state that is an object is another protocol's, from before a fallback.
    state = call.state if call.state and as_object(call.state) is None else None
    message = {"role": "assistant", "content": text}
    return message | {"function_call": function, "functions_state_id": state}


def _result(call: ToolCall, text: str) -> Fields:
    fields = as_object(text)
    content = as_data({"result": text} if fields is None else fields)
    return {"role": "function", "name": call.name, "content": content}
