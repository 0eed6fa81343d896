"""Unstored news between processes. A lost signal delays someone, and loses nothing."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec
import nats.errors
from nats.aio.msg import Msg

from services.contracts.internal import (
    Applied,
    Awaited,
    Cancelled,
    Ended,
    Erased,
    Lined,
    Present,
    ProfileChanged,
    TextWanted,
)
from services.store.broker import Broker

AnySignal = (
    Applied | Awaited | Ended | Cancelled | Erased | Lined | Present | ProfileChanged | TextWanted
)
_RUNNING = "signal.running"


async def send(broker: Broker, signal: AnySignal) -> None:
    subject = f"signal.{type(signal).__name__}"
    with suppress(nats.errors.Error):
        await broker.client.publish(subject, msgspec.msgpack.encode(signal))


async def listen[Signal: AnySignal](
    broker: Broker, kind: type[Signal], hear: Callable[[Signal], Awaitable[None]]
) -> None:
    decoder = msgspec.msgpack.Decoder(kind)

    async def on_message(message: Msg) -> None:
        await hear(decoder.decode(message.data))

    await broker.client.subscribe(f"signal.{kind.__name__}", cb=on_message)


async def say_running(broker: Broker) -> None:
    async def answer(message: Msg) -> None:
        await message.respond(b"")

    await broker.client.subscribe(_RUNNING, cb=answer)


async def is_any_running(broker: Broker) -> bool:
    """One that is too slow to answer is running all the same."""
    try:
        with suppress(nats.errors.TimeoutError):
            await broker.client.ask(_RUNNING, b"", timeout_s=2)
    except nats.errors.NoRespondersError:
        return False
    return True
