"""The projector role: feeds the streams to the projections."""

import asyncio
from contextlib import suppress
from functools import partial

from domain.errors import SetupError
from projections import runner
from projections.schema import TABLES_BY_STREAM, create_if_missing
from services.contracts.internal import Awaited
from services.store import signals
from services.store.feed import feed, last_sequences
from services.store.store import Store
from services.telemetry import keep_running

LEAST_LINGER_S = 0.02
MOST_LINGER_S = 0.3


async def check_projections(store: Store) -> None:
    await create_if_missing(store.database)
    positions = await store.database.positions()
    ends = await last_sequences(store.broker)
    if any(positions[stream] > end for stream, end in ends.items()):
        raise SetupError("The database holds events that NATS does not. Run `letopis rebuild`.")


async def run_projector(store: Store) -> None:
    awaited = {stream: asyncio.Event() for stream in TABLES_BY_STREAM}

    async def hurry(signal: Awaited) -> None:
        for stream in signal.streams:
            awaited[stream].set()

    async def follow(stream: str) -> None:
        await create_if_missing(store.database)
        commits = partial(feed, store.broker, linger=partial(_linger, awaited[stream]))
        await runner.project(store.database, stream, commits)

    await signals.listen(store.broker, Awaited, hurry)
    async with asyncio.TaskGroup() as tasks:
        for stream in TABLES_BY_STREAM:
            tasks.create_task(keep_running(f"Projecting {stream}", partial(follow, stream)))


async def _linger(awaited: asyncio.Event) -> None:
    """Lets one transaction carry many commits, as long as no read is waiting for them."""
    awaited.clear()
    await asyncio.sleep(LEAST_LINGER_S)
    with suppress(TimeoutError):
        async with asyncio.timeout(MOST_LINGER_S - LEAST_LINGER_S):
            await awaited.wait()


async def rebuild_projections(store: Store) -> None:
    broker = store.broker
    await runner.rebuild(store.database, partial(feed, broker), partial(last_sequences, broker))
