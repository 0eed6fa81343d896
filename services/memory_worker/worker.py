"""Finds whose extraction is due. One replica does that at a time, and the others stand by."""

import asyncio
from collections import Counter
from contextlib import aclosing
from datetime import UTC, datetime
from functools import partial
from time import monotonic

from domain.base import Address
from domain.retries import backoff_s
from projections.backlogs import Pace, due_users
from services.memory_worker.extraction import Extractor, GaveWay, NotNow
from services.settings.memory import MemorySettings
from services.store.consumer import Consumer
from services.store.leases import with_lease
from services.store.store import Store
from services.telemetry import keep_running, report

POLL_S = 0.5
IDLE_POLL_S, IDLE_AFTER_S = 2, 10
LONGEST_REST_S = 600
REST_S = 2.0  # for a workspace with no tokens, or whose provider is busy
USERS_AT_ONCE = 50


async def run_memory_worker(store: Store, settings: MemorySettings, extractor: Extractor) -> None:
    async def lead(lease: Consumer) -> None:
        working = asyncio.create_task(
            keep_running("Extracting", _Rounds(store, settings, extractor).run)
        )
        try:
            async with aclosing(lease.batches(1)) as pulls:
                async for _ in pulls:  # nothing comes, but pulling keeps the lease
                    pass
        finally:
            working.cancel()
            await asyncio.wait([working])

    take_lease = partial(with_lease, store.broker, "WORK", "lease", "work.memory", lead)
    await keep_running("Leading the extractions", take_lease)


class _Rounds:
    def __init__(self, store: Store, settings: MemorySettings, extractor: Extractor) -> None:
        self._store = store
        self._pace = Pace(settings.every, settings.quiet)
        self._extractor = extractor
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._in_hand: set[Address] = set()
        self._resting: dict[str, float] = {}
        self._gave_way: Counter[str] = Counter()  # in a row

    async def run(self) -> None:
        found_at = monotonic()
        async with asyncio.TaskGroup() as tasks:
            while True:
                due = [each for each in await self._due() if each not in self._in_hand]
                for user in due:
                    await self._slots.acquire()
                    self._in_hand.add(user)
                    tasks.create_task(self._extract(user))
                if due:
                    found_at = monotonic()
                if len(due) < USERS_AT_ONCE:
                    is_idle = monotonic() - found_at > IDLE_AFTER_S
                    await asyncio.sleep(IDLE_POLL_S if is_idle else POLL_S)

    async def _due(self) -> list[Address]:
        self._resting = {
            name: until for name, until in self._resting.items() if until > monotonic()
        }
        database, now = self._store.database, datetime.now(UTC)
        return await due_users(database, self._pace, now, self._resting, USERS_AT_ONCE)

    async def _extract(self, user: Address) -> None:
        workspace, rest_s = user.workspace, REST_S
        try:
            if await self._extractor.see_to(user, may_start=workspace not in self._resting):
                del self._gave_way[workspace]
        except Exception as error:
            if isinstance(error, GaveWay):
                self._gave_way[workspace] += 1
                rest_s = backoff_s(self._gave_way[workspace], 1, REST_S, LONGEST_REST_S)
            elif not isinstance(error, NotNow):
                report("An extraction failed, and will come again", error)
                await asyncio.sleep(POLL_S)
            self._resting[workspace] = monotonic() + rest_s
        finally:
            self._in_hand.remove(user)
            self._slots.release()
