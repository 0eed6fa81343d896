"""The router's side of a call to a worker."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import count

import msgspec
import nats.errors
from msgspec.structs import replace
from nats.aio.client import NO_RESPONDERS_STATUS, Client
from nats.aio.msg import Msg

from domain.dialogue.draft import Delta
from domain.dialogue.turns import Prompt
from services.providers.base import ProviderError
from services.providers.counts import plausible
from services.providers.worker import wire
from services.settings.config import ServedModel
from services.telemetry import pause_after

MAX_DELTA_BYTES = 32 * 1024 * 1024


class WorkerProvider:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def stream(self, served: ServedModel, prompt: Prompt) -> AsyncGenerator[Delta]:
        call = wire.slices(msgspec.json.encode(wire.Call(prompt)))
        subject = wire.model_subject(served.model, "asr" if prompt.speech else "llm")
        try:
            for refusals in count(1):
                async with self._send(served.model, subject, call) as replies:
                    while delta := await replies.next_delta():
                        yield replace(delta, usage=delta.usage and plausible(delta.usage))
                    if not replies.was_busy:
                        return
                await pause_after(refusals, first_s=0.02, longest_s=0.5)
        except nats.errors.Error:
            raise ProviderError("NATS did not take the call to a worker.", "lost") from None
        except msgspec.DecodeError, UnicodeDecodeError:
            raise ProviderError("The worker's answer cannot be read.", "lost") from None

    @asynccontextmanager
    async def _send(self, model: str, subject: str, call: list[bytes]) -> AsyncIterator[_Replies]:
        if not self._client.is_connected:  # else the call would wait in a buffer, and go out late
            raise ProviderError("NATS is not connected, so no worker can be reached.", "lost")
        replies, reply = _Replies(self._client, model, call[1:]), wire.new_reply_subject()
        subscription = await self._client.subscribe(reply, cb=replies.receive)
        try:
            await self._client.publish(subject, call[0], reply=reply)
            yield replies
        finally:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()
                if replies.stop_subject:
                    await self._client.publish(replies.stop_subject)


class _Replies:
    def __init__(self, client: Client, model: str, unsent: list[bytes]) -> None:
        self.was_busy = False
        self.stop_subject = ""  # while the worker's call runs
        self._client = client
        self._model = model
        self._unsent = unsent
        self._messages: asyncio.Queue[Msg] = asyncio.Queue()
        self._numbers = count()

    async def receive(self, message: Msg) -> None:
        # A worker must not get us to publish where it may not.
        self.stop_subject = message.reply if message.reply.startswith(wire.STOP_PREFIX) else ""
        self._messages.put_nowait(message)

    async def next_delta(self) -> Delta | None:
        """None once the worker has finished, or has said that it is busy."""
        sliced = bytearray()
        while True:
            match frame := await self._next_frame():
                case wire.Output(delta=delta):
                    return delta
                case wire.More() if self._unsent and self.stop_subject:
                    await self._client.publish(self.stop_subject, self._unsent.pop(0))
                case wire.Slice(data=data, is_last=is_last):
                    sliced += data
                    if len(sliced) > MAX_DELTA_BYTES:
                        raise ProviderError("The worker's answer is too large.", "final")
                    if is_last:
                        return msgspec.json.decode(sliced, type=Delta)
                case wire.Failure():
                    raise ProviderError(frame.message, frame.fault, frame.retry_after_s)
                case wire.End() | wire.Busy():
                    self.was_busy = isinstance(frame, wire.Busy)
                    return None

    async def _next_frame(self) -> wire.AnyFrame:
        try:
            async with asyncio.timeout(wire.SILENCE_S):
                message = await self._messages.get()
        except TimeoutError:
            raise ProviderError("The worker has stopped answering.", "lost") from None
        if message.headers and message.headers.get("Status") == NO_RESPONDERS_STATUS:
            raise ProviderError(f"No worker offers the model {self._model!r}.", "lost")
        frame = wire.FRAMES.decode(message.data)
        if frame.number != next(self._numbers):
            raise ProviderError("A part of the worker's answer was lost on its way.", "lost")
        return frame
