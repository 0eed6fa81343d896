"""The call, and the reading of its answer."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from typing import Any

from gigachat import models

from domain.dialogue.draft import CallPiece, Delta, Finish
from domain.dialogue.turns import Prompt, as_data
from domain.ledger.usage import Usage
from services.providers.base import ProviderError
from services.providers.counts import plausible
from services.providers.faults import unfinished, unreadable
from services.providers.gigachat.request import chat_payload
from services.providers.gigachat.sdk import sdk_client, translated
from services.settings.config import ProviderConfig, ServedModel

_FINISHES: dict[str, Finish] = {"length": "length", "blacklist": "filtered"}


class GigaChatProvider:
    def __init__(self, config: ProviderConfig) -> None:
        self._client = sdk_client(config)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def stream(self, served: ServedModel, prompt: Prompt) -> AsyncGenerator[Delta]:
        # Closing the SDK's generator leaves those inside it open, and the connection with them.
        # Cancelling a task unwinds them all.
        deltas: asyncio.Queue[Delta | None] = asyncio.Queue()
        answer, payload = _Answer(deltas.put_nowait), chat_payload(served, prompt)
        call = asyncio.create_task(self._call(payload, served.capabilities.streaming, answer))
        call.add_done_callback(lambda _: deltas.put_nowait(None))
        try:
            while delta := await deltas.get():
                yield delta
            if error := call.result():
                raise error
        finally:
            call.cancel()

    async def _call(
        self, payload: dict[str, Any], streaming: bool, answer: _Answer
    ) -> ProviderError | None:
        signing_in = True
        try:
            await self._client.aget_token()  # a new one only when the last is about to expire
            signing_in = False
            if streaming:
                async for chunk in self._client.astream(payload):
                    first = chunk.choices[0] if chunk.choices else None
                    message = first.delta if first else models.MessagesChunk()
                    answer.read(message, first.finish_reason if first else None, chunk.usage)
            else:
                whole = await self._client.achat(payload)
                if not whole.choices:
                    return unreadable()
                choice = whole.choices[0]
                answer.read(choice.message, choice.finish_reason or "stop", whole.usage)
        except Exception as error:  # of the SDK, httpx, pydantic or json
            if not answer.finish_reason:
                return translated(error, signing_in=signing_in)
        if answer.finish_reason == "error":
            return ProviderError("The provider answered with an error.", "passing")
        return None if answer.finish_reason else unfinished()


class _Answer:
    def __init__(self, give: Callable[[Delta], None]) -> None:
        self.finish_reason: str | None = None
        self._give = give
        self._state: str | None = None
        self._calls = 0

    def read(
        self,
        message: models.Messages | models.MessagesChunk,
        finish_reason: str | None,
        usage: models.Usage | None,
    ) -> None:
        self.finish_reason = finish_reason or self.finish_reason
        # The state may come before or after the call, and comes with plain text too.
        self._state = message.functions_state_id or self._state
        pieces: tuple[CallPiece, ...] = ()
        if call := message.function_call:
            arguments = as_data(call.arguments or {})
            pieces = (CallPiece(self._calls, "", call.name, arguments, self._state),)
            self._calls += 1
        elif self._calls and message.functions_state_id:
            pieces = (CallPiece(self._calls - 1, state=self._state),)
        finish = None
        if finish_reason and finish_reason != "error":
            finish = _FINISHES.get(finish_reason, "stop")
        # Under this role come progress notes of its built-in functions, which are no answer.
        text = "" if message.role == "function_in_progress" else message.content or ""
        delta = Delta(text, message.reasoning_content or "", pieces, _usage(usage), finish)
        if delta != Delta():
            self._give(delta)


def _usage(given: models.Usage | None) -> Usage | None:
    """GigaChat has already left the cached tokens out of its counts."""
    if given is None:
        return None
    prompt, cached = given.prompt_tokens, given.precached_prompt_tokens or 0
    completion = max(given.completion_tokens, given.total_tokens - prompt)
    return plausible(Usage(prompt, completion, cached))
