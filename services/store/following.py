"""Every message of a stream or of a subject, in order."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from services.store.broker import Broker, StoredMessage
from services.store.consumer import PULL_MAX_BYTES, exclusive_consumer, stream_sequence

BATCH_SIZE = 4000

Linger = Callable[[], Awaitable[None]]  # a pause at the stream's end


async def follow(
    broker: Broker, stream: str, after: int, subject: str = "", linger: Linger | None = None
) -> AsyncGenerator[list[StoredMessage]]:
    """Full batches while there is a backlog, then what comes, and an empty batch when idle."""
    async with (
        exclusive_consumer(
            broker, stream, "feed", opt_start_seq=after + 1, filter_subject=subject
        ) as consumer,
        aclosing(consumer.batches(BATCH_SIZE)) as batches,
    ):
        gathered: list[StoredMessage] = []
        size = 0
        async for messages in batches:
            gathered += [StoredMessage(stream_sequence(m), m.data, m.subject) for m in messages]
            size += sum([len(each.data) for each in messages])
            is_at_end = not (messages and messages[-1].metadata.num_pending)
            if is_at_end or len(gathered) >= BATCH_SIZE or size >= PULL_MAX_BYTES:
                yield gathered
                gathered, size = [], 0
            if linger and messages and is_at_end:
                await linger()
