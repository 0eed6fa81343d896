"""What goes to a model, in no provider's form."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from string import Template
from typing import Any, Literal

import msgspec

from domain.base import Value
from domain.nesting import is_too_deep

# Upper bounds on what a chat template adds: for each message, for a prompt, and for its tools.
MESSAGE_OVERHEAD_TOKENS = 8
PROMPT_OVERHEAD_TOKENS = 64
TOOLS_OVERHEAD_TOKENS = 160

CountTokens = Callable[[str], int]
Templates = Mapping[str, Template]
AudioFormat = Literal["wav", "ogg"]


class ToolSpec(Value, frozen=True, omit_defaults=True):
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None  # a JSON Schema
    strict: bool | None = None


class ToolCall(Value, frozen=True, omit_defaults=True):
    id: str
    name: str
    arguments: str  # meant to be a JSON object
    state: str | None = None  # the provider's own, to be given back with the call


class Turn(Value, frozen=True, omit_defaults=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    calls: tuple[ToolCall, ...] = ()  # an assistant's
    call_id: str | None = None  # the call whose result a tool's turn holds
    name: str | None = None  # of the speaker, where a caller gives one


class Options(Value, frozen=True, omit_defaults=True, rename=None):
    """What a caller asks of the model, under OpenAI's names and in its shapes."""

    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: list[str] | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    reasoning_effort: str | None = None
    response_format: dict[str, Any] | None = None
    tool_choice: Literal["required"] | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None

    def given(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


class Speech(Value, frozen=True):
    data: bytes
    format: AudioFormat
    duration_seconds: Decimal
    language: str | None


class Prompt(Value, frozen=True):
    turns: list[Turn]
    tokens: int  # never less than the model will count
    max_output_tokens: int
    tools: tuple[ToolSpec, ...] = ()
    options: Options = Options()
    expects_json: bool = False  # which the prompt asks for in words, as not all servers can be told
    speech: Speech | None = None  # to be transcribed, in place of all the rest


def phrase(templates: Templates, name: str, language: str | None) -> str:
    """Words of our own for the user, in English or Russian."""
    in_russian = (language or "").strip().lower().startswith(("ru", "рус"))
    return templates[f"{name}.{'ru' if in_russian else 'en'}"].template


def as_data(value: object) -> str:
    """One line of JSON, inside which no text can pose as a heading or as another speaker."""
    return msgspec.json.encode(value).decode()


def as_object(text: str) -> dict[str, Any] | None:
    """The JSON object that a text holds, be it encoded once or, as some models do, twice."""
    try:
        value = _shallow(text)
        value = _shallow(value) if isinstance(value, str) else value
    except msgspec.DecodeError:
        return None
    return value if isinstance(value, dict) else None


def _shallow(text: str) -> object:
    return None if is_too_deep(data := text.encode()) else msgspec.json.decode(data)


def turn_tokens(turn: Turn, count: CountTokens) -> int:
    labels = len(turn.call_id or "") + len((turn.name or "").encode())
    calls = sum(count(as_data(call)) + MESSAGE_OVERHEAD_TOKENS for call in turn.calls)
    return count(turn.content) + MESSAGE_OVERHEAD_TOKENS + labels + calls


def tools_tokens(tools: tuple[ToolSpec, ...], count: CountTokens) -> int:
    return sum([count(as_data(tool)) + 2 * MESSAGE_OVERHEAD_TOKENS for tool in tools])


def prompt_tokens(prompt: Prompt, count: CountTokens) -> int:
    """Without the overheads of the whole prompt, which a fair estimate leaves out."""
    tokens = sum([turn_tokens(turn, count) for turn in prompt.turns])
    schema = prompt.options.response_format
    return tokens + tools_tokens(prompt.tools, count) + (count(as_data(schema)) if schema else 0)
