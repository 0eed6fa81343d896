"""A consumer of a work queue as a lease: the queue refuses a second one of the same subject."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic

import nats.errors
from nats.aio.msg import Msg

from services.store.broker import Broker, JetStreamError, digest
from services.store.consumer import Consumer, exclusive_consumer
from services.telemetry import log

ANOTHER_CONSUMER_HAS_IT = 10100
POLL_S = 0.5
EVICT_AFTER_S = 4.5  # by when the server should have removed it


def holder_prefix(kind: str, subject: str) -> str:
    return f"{kind}-{digest(subject)[:8]}"


async def with_lease(
    broker: Broker,
    stream: str,
    kind: str,
    subject: str,
    read: Callable[[Consumer], Awaitable[None]],
) -> None:
    """Calls `read` as the subject's only reader, or stands by while it has another."""
    prefix = holder_prefix(kind, subject)
    try:
        async with exclusive_consumer(
            broker, stream, kind, prefix, filter_subject=subject
        ) as consumer:
            answering = await broker.client.subscribe(f"holder.{consumer.name}", cb=_answer)
            try:
                await read(consumer)
            finally:
                with suppress(nats.errors.Error):
                    await answering.unsubscribe()
    except JetStreamError as error:
        if error.code != ANOTHER_CONSUMER_HAS_IT:
            raise
        await _stand_by(broker, stream, prefix)


async def _stand_by(broker: Broker, stream: str, prefix: str) -> None:
    """A cluster that is changing leaders can lose an expiry, and keep the consumer for good."""
    last_heard: dict[str, float] = {}
    while True:
        await asyncio.sleep(POLL_S * (0.5 + random.random()))
        names = (await broker.api(f"CONSUMER.NAMES.{stream}"))["consumers"] or ()
        if not (holders := [name for name in names if name.startswith(prefix)]):
            return
        for name in holders:
            with suppress(nats.errors.Error):
                await broker.client.ask(f"holder.{name}", b"", POLL_S)
                last_heard[name] = monotonic()
            if monotonic() - last_heard.setdefault(name, monotonic()) > EVICT_AFTER_S:
                log.warning("Removing a consumer whose reader is gone", consumer=name)
                await broker.api(f"CONSUMER.DELETE.{stream}.{name}")


async def _answer(message: Msg) -> None:
    await message.respond(b"")
