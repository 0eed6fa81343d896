"""The call. It is one POST, so it goes through aiohttp: the SDK takes several times the CPU."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial

import aiohttp

from domain.dialogue.draft import Delta
from domain.dialogue.turns import Prompt
from services.providers.base import ProviderError
from services.providers.faults import refusal, unfinished, unreadable
from services.providers.openai.answer import AnswerReader
from services.providers.openai.endpoint import MAX_ERROR_BYTES, Endpoint, read_start, receive
from services.providers.openai.framing import Framing
from services.providers.openai.request import request_body
from services.settings.config import ProviderConfig, ServedModel

LINGER_S = 0.25


class OpenAIProvider:
    def __init__(self, config: ProviderConfig, session: aiohttp.ClientSession) -> None:
        self._endpoint = Endpoint(config, session, "chat/completions")

    async def stream(self, served: ServedModel, prompt: Prompt) -> AsyncGenerator[Delta]:
        request = aiohttp.BytesPayload(
            request_body(served, prompt), content_type="application/json"
        )
        async with await self._endpoint.post(request) as response:
            body, tools = response.content, bool(prompt.tools)
            refused = partial(refusal, response.status, response.headers, offered_tools=tools)
            if response.status != 200:
                raise refused(await read_start(body, MAX_ERROR_BYTES))

            framing, answer = Framing(), AnswerReader(refused)
            try:
                while not answer.is_done and (received := await receive(body)):
                    for document in framing.feed(received):
                        answer.read(document)
                    if delta := answer.take():
                        yield delta
                _read_the_end(framing, answer)
            except ProviderError:
                if delta := answer.take():
                    yield delta
                raise
            if delta := answer.take():
                yield delta
            await _linger(body)


def _read_the_end(framing: Framing, answer: AnswerReader) -> None:
    was_finished = answer.is_finished
    try:
        for document in framing.end():
            answer.read(document)
    except ProviderError:
        if not was_finished:  # else only the usage has been cut off
            raise
    if not framing.is_stream and not answer.has_choice:
        raise unreadable()
    if framing.is_stream and not (answer.is_finished or answer.is_done):
        raise unfinished()


async def _linger(body: aiohttp.StreamReader) -> None:
    """The body's end may come a moment after `[DONE]`, and only then is the connection reused."""
    if not body.is_eof():
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_S):
                while await receive(body):
                    pass
