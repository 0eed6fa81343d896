"""Reads a chat completion, whole or in chunks, into deltas."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from domain.dialogue.draft import CallPiece, Delta, Finish
from domain.dialogue.turns import as_data
from domain.ledger.usage import Usage
from services.providers.base import ProviderError
from services.providers.counts import openai_usage
from services.providers.faults import unreadable

_FINISHES: dict[str, Finish] = {
    "length": "length",
    "model_length": "length",
    "max_tokens": "length",
    "content_filter": "filtered",
}
_FAILED_FINISHES = ("error", "abort", "insufficient_system_resource")


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class _ToolCall(Struct, gc=False):
    index: Any = None
    id: Any = None
    function: _Function | None = None
    extra_content: Any = None  # Gemini's thought signature, which it wants back


class _Part(Struct, gc=False):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    thinking: str | list[_Part] | None = None


class _Message(Struct, gc=False):
    content: str | list[str | _Part] | None = None
    refusal: str | None = None
    reasoning_content: Any = None
    reasoning: Any = None
    tool_calls: list[_ToolCall | None] | None = None
    function_call: _Function | None = None


class _Choice(Struct, gc=False):
    delta: _Message | None = None
    message: _Message | None = None
    finish_reason: str | None = None
    error: Any = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Any = None  # read apart: a broken count must not lose the answer
    error: Any = None
    object: Any = None


_CHUNK = msgspec.json.Decoder(_Chunk)


class AnswerReader:
    def __init__(self, refusal: Callable[[bytes], ProviderError]) -> None:
        self.has_choice = self.is_finished = self.is_done = False
        self._refusal = refusal
        self._text = self._reasoning = ""
        self._calls: list[CallPiece] = []
        self._usage: Usage | None = None
        self._finish: Finish | None = None

    def read(self, document: bytes) -> None:
        self.is_done |= document == b"[DONE]"
        if self.is_done:
            return
        chunk = _decoded(document)
        if chunk.usage:
            self._usage = openai_usage(chunk.usage) or self._usage
        error = chunk.error
        if chunk.choices:
            choice = chunk.choices[0]
            self._read_choice(choice)
            error = error or choice.error or choice.finish_reason in _FAILED_FINISHES
        if error:
            raise self._refusal(msgspec.json.encode({"error": error}))
        if chunk.object == "error":
            raise self._refusal(document)

    def take(self) -> Delta | None:
        """All that has been read since the last time, if anything."""
        if not (self._text or self._reasoning or self._calls or self._usage or self._finish):
            return None
        delta = Delta(self._text, self._reasoning, tuple(self._calls), self._usage, self._finish)
        self._text = self._reasoning = ""
        self._calls, self._usage, self._finish = [], None, None
        return delta

    def _read_choice(self, choice: _Choice) -> None:
        self.has_choice = True
        if message := choice.delta or choice.message:
            self._read_message(message, is_whole=choice.delta is None)
        if (reason := choice.finish_reason) and reason not in _FAILED_FINISHES:
            self._finish, self.is_finished = _FINISHES.get(reason, "stop"), True

    def _read_message(self, message: _Message, is_whole: bool) -> None:
        if isinstance(message.content, list):
            for part in message.content:
                self._read_part(part if isinstance(part, _Part) else _Part(text=part))
        else:
            self._text += message.content or message.refusal or ""
        if isinstance(reasoning := message.reasoning_content or message.reasoning, str):
            self._reasoning += reasoning
        if message.tool_calls:
            for position, call in enumerate(filter(None, message.tool_calls)):
                self._calls.append(_piece(call, position if is_whole else _index(call.index)))
        elif message.function_call:
            self._calls.append(_piece(_ToolCall(function=message.function_call), 0))

    def _read_part(self, part: _Part) -> None:
        if isinstance(part.thinking, list):
            self._reasoning += "".join(each.text or "" for each in part.thinking)
        elif part.type in ("thinking", "reasoning"):
            self._reasoning += part.thinking or part.text or ""
        else:
            self._text += part.text or part.refusal or ""


def _decoded(document: bytes) -> _Chunk:
    try:  # a model's last token may be half of a character
        return _CHUNK.decode(document.decode(errors="replace"))
    except msgspec.DecodeError, RecursionError:
        raise unreadable() from None


def _index(given: object) -> int | None:
    try:
        return msgspec.convert(given, int, strict=False)
    except msgspec.ValidationError:
        return None


def _piece(call: _ToolCall, index: int | None) -> CallPiece:
    function = call.function or _Function()
    arguments = "" if function.arguments is None else function.arguments
    return CallPiece(
        index,
        str(call.id) if isinstance(call.id, str | int) else "",
        function.name or "",
        arguments if isinstance(arguments, str) else as_data(arguments),
        as_data(call.extra_content) if call.extra_content else None,
    )
