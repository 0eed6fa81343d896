"""Every commit of a stream, in order, for the projections."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from domain.base import Address
from projections.runner import Batch
from services.store import commits
from services.store.aggregates import EVENTS_BY_STREAM
from services.store.broker import Broker
from services.store.consumer import exclusive_consumer

BATCH_SIZE = 1000
# Under load, a pause lets one transaction carry many commits. A read may wait this long.
LINGER_S = 0.04


async def feed(broker: Broker, stream: str, after: int) -> AsyncGenerator[Batch]:
    decoder = commits.decoder_of(EVENTS_BY_STREAM[stream])
    async with (
        exclusive_consumer(broker, stream, "feed", opt_start_seq=after + 1) as consumer,
        aclosing(consumer.batches(BATCH_SIZE)) as batches,
    ):
        async for messages in batches:
            batch = {}
            for message in messages:
                commit, sequence = decoder.decode(message.data), message.metadata.sequence.stream
                address = Address(commit.workspace, commit.key)
                batch[sequence] = commits.recorded(address, sequence, commit.events)
            yield batch
            if messages and not messages[-1].metadata.num_pending:
                await asyncio.sleep(LINGER_S)


async def last_sequences(broker: Broker) -> dict[str, int]:
    return await broker.last_sequences(*EVENTS_BY_STREAM)
