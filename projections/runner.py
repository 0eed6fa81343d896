"""The one projection runner: a batch and its position are written in one transaction."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing

from domain.base import Event, Recorded
from domain.errors import Unavailable
from projections.database import Database
from projections.schema import TABLES_BY_STREAM, complete, create_if_missing

# The events of consecutive commits, by the commit's sequence. It is empty when the stream is idle.
Batch = Mapping[int, list[Recorded[Event]]]
Feed = Callable[[str, int], AsyncGenerator[Batch]]


async def project(database: Database, stream: str, feed: Feed, until: int | None = None) -> None:
    """Follows a stream from the stored position, for ever or `until` a sequence."""
    position = (await database.positions())[stream]
    if until is not None and position >= until:
        return
    async with aclosing(feed(stream, position)) as batches:
        async for batch in batches:
            position = await _write(database, stream, position, batch)
            if until is not None and position >= until:
                return


async def _write(database: Database, stream: str, after: int, batch: Batch) -> int:
    if not batch:
        _require_no_older((await database.positions())[stream], after)
        return after
    positions = f"{database.schema}.positions"
    async with database.transaction(idle_limit_s=5) as connection:
        cursor = await connection.execute(
            f"SELECT sequence FROM {positions} WHERE stream = %s FOR UPDATE", [stream]
        )
        [(stored,)] = await cursor.fetchall()
        _require_no_older(stored, after)
        # Any number of replicas may follow one stream: each skips what another has written.
        events = [
            each for sequence, commit in batch.items() if sequence > stored for each in commit
        ]
        if events:
            for table in TABLES_BY_STREAM[stream]:
                await table.apply(connection, database.schema, events)
            await connection.execute(
                f"UPDATE {positions} SET sequence = %s WHERE stream = %s", [max(batch), stream]
            )
    return max(batch)


def _require_no_older(stored: int, written: int) -> None:
    if stored < written:
        raise Unavailable("The projections were replaced with older ones.")


async def rebuild(
    live: Database, feed: Feed, last_sequences: Callable[[], Awaitable[Mapping[str, int]]]
) -> None:
    """Builds every projection beside the live ones, then swaps them in."""
    fresh = Database(live.pool, f"{live.schema}_{secrets.token_hex(4)}")

    async def catch_up() -> None:
        ends = await last_sequences()
        await asyncio.gather(*(project(fresh, stream, feed, ends[stream]) for stream in ends))

    await create_if_missing(live)
    await create_if_missing(fresh, is_indexed=False)
    await catch_up()
    await complete(fresh)
    await catch_up()  # with what was written meanwhile, to keep the pause below short
    async with live.transaction(idle_limit_s=60) as connection:
        # Pauses the projectors but no reader, so that no read goes back in time at the swap.
        await connection.execute(f"LOCK {live.schema}.positions IN EXCLUSIVE MODE")
        await catch_up()
        # With the live schema go those of older releases and of interrupted rebuilds.
        family = live.schema.rpartition("_")[0]
        replaced = await connection.execute(
            "SELECT nspname FROM pg_namespace WHERE starts_with(nspname, %s) AND nspname <> %s",
            [family, fresh.schema],
        )
        for (schema,) in await replaced.fetchall():
            await connection.execute(f"DROP SCHEMA {schema} CASCADE")
        await connection.execute(f"ALTER SCHEMA {fresh.schema} RENAME TO {live.schema}")
