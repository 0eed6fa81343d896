"""Every commit of a stream, in order, as events for the projections."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from projections.runner import Batch
from services.store import commits
from services.store.aggregates import EVENTS_BY_STREAM
from services.store.broker import Broker
from services.store.following import Linger, follow


async def feed(
    broker: Broker, stream: str, after: int, linger: Linger | None = None
) -> AsyncGenerator[Batch]:
    """Reads each batch while the one before it is being written."""
    decoder = commits.decoder_of(EVENTS_BY_STREAM[stream])

    async def read() -> Batch:
        return {each.seq: commits.events_in(decoder, each) for each in await anext(batches)}

    async with aclosing(follow(broker, stream, after, linger=linger)) as batches:
        reading = asyncio.create_task(read())
        try:
            while True:
                batch, reading = await reading, asyncio.create_task(read())
                yield batch
        finally:
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)


async def last_sequences(broker: Broker) -> dict[str, int]:
    return await broker.last_sequences(*EVENTS_BY_STREAM)
