"""One call: it asks a local provider, and sends what comes to the router."""

import asyncio
from contextlib import aclosing, suppress

import msgspec
import nats.errors
from msgspec.structs import replace
from nats.aio.client import Client
from nats.aio.msg import Msg

from domain.dialogue.draft import Delta
from services.providers.base import Fault, Provider, ProviderError
from services.providers.worker import wire
from services.settings.config import ServedModel
from services.settings.provider_kinds import ProviderKind
from services.telemetry import log, report

SLICE_PATIENCE_S = 15


class Relay:
    def __init__(self, client: Client, client_id: str, reply_subject: str) -> None:
        self._client = client
        self._client_id = client_id
        self._reply_subject = reply_subject
        self._stop_subject = wire.new_stop_subject()
        self._sent = 0
        self._slices: asyncio.Queue[bytes] = asyncio.Queue()

    async def run(
        self, provider: Provider, kind: ProviderKind, served: ServedModel, first_slice: bytes
    ) -> None:
        """If it is cancelled, the router is told to try elsewhere."""
        answering = asyncio.create_task(self._answer(provider, kind, served))

        async def hear(message: Msg) -> None:
            if message.data:
                self._slices.put_nowait(message.data)
            else:
                answering.cancel()

        subscription = None
        try:
            subscription = await self._client.subscribe(self._stop_subject, cb=hear)
            self._slices.put_nowait(first_slice)  # only now could we hear the next
            while not answering.done():
                await self._send(wire.Heartbeat(self._sent))
                await asyncio.wait([answering], timeout=wire.HEARTBEAT_S)
        except nats.errors.Error as error:
            log.warning("A call is given up, for NATS takes no more", reason=str(error))
        finally:
            answering.cancel()
            await asyncio.wait([answering])
            with suppress(nats.errors.Error):
                stopped = ProviderError("The worker was stopped in mid-call.", "lost")
                await self._close(stopped if answering.cancelled() else answering.result())
                if subscription:
                    await subscription.unsubscribe()

    async def _answer(
        self, provider: Provider, kind: ProviderKind, served: ServedModel
    ) -> ProviderError | None:
        fault: Fault
        try:
            prompt = msgspec.json.decode(await self._call(), type=wire.Call).prompt
            if prompt.tools and served.capabilities.tools != "native":
                return ProviderError("The worker's model takes no tools.", "no_tools")
            if ignored := served.capabilities.ignored(kind, prompt.options):
                return ProviderError(f"The worker's model cannot honour `{ignored[0]}`.", "invalid")
            async with aclosing(provider.stream(served, prompt)) as deltas:
                async for delta in deltas:
                    await self._send_delta(replace(delta, client_id=self._client_id))
        except ProviderError as error:
            log.warning("A call failed", model=served.model, reason=str(error))
            return error
        except msgspec.DecodeError:
            message, fault = "The worker cannot read the call: check its version.", "final"
        except Exception as error:
            report("A call failed", error)
            message, fault = "The worker failed in mid-call.", "lost"
        else:
            return None
        return ProviderError(message, fault)

    async def _call(self) -> bytes:
        slices = [await self._slices.get()]
        while len(slices[-1]) == wire.SLICE_BYTES:
            await self._send(wire.More(self._sent))
            try:
                async with asyncio.timeout(SLICE_PATIENCE_S):
                    slices.append(await self._slices.get())
            except TimeoutError:
                raise ProviderError("A part of the call was lost on its way.", "lost") from None
        return b"".join(slices)

    async def _send_delta(self, delta: Delta) -> None:
        data = msgspec.json.encode(delta)
        if len(data) <= wire.SLICE_BYTES:
            await self._send(wire.Output(self._sent, delta))
            return
        for start in range(0, len(data), wire.SLICE_BYTES):
            end = start + wire.SLICE_BYTES
            await self._send(wire.Slice(self._sent, data[start:end], end >= len(data)))

    async def _send(self, frame: wire.Frame) -> None:
        self._sent += 1
        data = msgspec.json.encode(frame)
        await self._client.publish(self._reply_subject, data, reply=self._stop_subject)

    async def _close(self, error: ProviderError | None) -> None:
        """The last frame names no reply subject: nothing is left to stop."""
        frame: wire.Frame = wire.End(self._sent)
        if error:
            frame = wire.Failure(self._sent, str(error), error.fault, error.retry_after_s)
        await self._client.publish(self._reply_subject, msgspec.json.encode(frame))
