"""The call, whose answer is one JSON document a line."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from functools import partial
from itertools import count
from typing import Any

import aiohttp
import msgspec
from msgspec import Struct, field

from domain.dialogue.draft import CallPiece, Delta
from domain.dialogue.turns import Prompt, as_data
from domain.ledger.usage import Usage
from services.providers.base import ProviderError
from services.providers.counts import plausible
from services.providers.faults import refusal, unfinished, unreadable
from services.providers.ollama.request import request_body
from services.providers.openai.endpoint import MAX_ERROR_BYTES, Endpoint, read_start, receive
from services.providers.openai.framing import MAX_DOCUMENT_BYTES
from services.settings.config import ProviderConfig, ServedModel


class _Function(Struct):
    name: str = ""
    arguments: Any = None


class _ToolCall(Struct):
    function: _Function
    id: str = ""


class _Message(Struct):
    content: str = ""
    thinking: str = ""
    tool_calls: list[_ToolCall] | None = None


class _Line(Struct):
    message: _Message = field(default_factory=_Message)
    done: bool = False
    done_reason: str = ""
    prompt_eval_count: int = 0
    eval_count: int = 0
    error: Any = None


class OllamaProvider:
    def __init__(self, config: ProviderConfig, session: aiohttp.ClientSession) -> None:
        self._endpoint = Endpoint(config, session, "../api/chat")

    async def stream(self, served: ServedModel, prompt: Prompt) -> AsyncGenerator[Delta]:
        request = aiohttp.BytesPayload(
            request_body(served, prompt), content_type="application/json"
        )
        async with await self._endpoint.post(request) as response:
            body, tools = response.content, bool(prompt.tools)
            refused = partial(refusal, response.status, response.headers, offered_tools=tools)
            if response.status != 200:
                raise refused(await read_start(body, MAX_ERROR_BYTES))

            indexes = count()
            async with aclosing(_documents(body)) as documents:
                async for document in documents:
                    if (line := _decoded(document)).error:
                        raise refused(document)
                    yield _delta(line, indexes)
                    if line.done:
                        yield _ending(line, prompt)
                        return
            raise unfinished()


async def _documents(body: aiohttp.StreamReader) -> AsyncGenerator[bytes]:
    unread = b""
    while received := await receive(body):
        *lines, unread = (unread + received).split(b"\n")
        for line in filter(bytes.strip, lines):
            yield line
        if len(unread) > MAX_DOCUMENT_BYTES:
            raise ProviderError("The provider's answer is too large.", "final")
    if unread.strip():
        yield unread


def _decoded(document: bytes) -> _Line:
    try:
        return msgspec.json.decode(document.decode(errors="replace"), type=_Line)
    except msgspec.DecodeError, RecursionError:
        raise unreadable() from None


def _delta(line: _Line, indexes: Iterator[int]) -> Delta:
    calls = [
        CallPiece(
            next(indexes), each.id, each.function.name, as_data(each.function.arguments or {})
        )
        for each in line.message.tool_calls or ()
    ]
    usage = plausible(Usage(line.prompt_eval_count, line.eval_count))
    return Delta(line.message.content, line.message.thinking, tuple(calls), usage)


def _ending(last: _Line, prompt: Prompt) -> Delta:
    if last.done_reason != "length":
        return Delta(finish="stop")
    # The context ran out before the answer's limit, and the prompt took most of it.
    if last.eval_count < min(prompt.max_output_tokens, last.prompt_eval_count):
        raise ProviderError("The prompt left no room for the answer in the context.", "too_long")
    return Delta(finish="length")
