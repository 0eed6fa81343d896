"""The projector role: feeds the streams to the projections."""

import asyncio
from functools import partial

from domain.errors import SetupError
from projections import runner
from projections.schema import TABLES_BY_STREAM, create_if_missing
from services.store.feed import feed, last_sequences
from services.store.store import Store
from services.telemetry import keep_running


async def check_projections(store: Store) -> None:
    await create_if_missing(store.database)
    positions = await store.database.positions()
    ends = await last_sequences(store.broker)
    if any(positions[stream] > end for stream, end in ends.items()):
        raise SetupError("The database holds events that NATS does not. Run `letopis rebuild`.")


async def run_projector(store: Store) -> None:
    async def follow(stream: str) -> None:
        await create_if_missing(store.database)
        await runner.project(store.database, stream, partial(feed, store.broker))

    async with asyncio.TaskGroup() as tasks:
        for stream in TABLES_BY_STREAM:
            tasks.create_task(keep_running(f"Projecting {stream}", partial(follow, stream)))


async def rebuild_projections(store: Store) -> None:
    broker = store.broker
    await runner.rebuild(store.database, partial(feed, broker), partial(last_sequences, broker))
