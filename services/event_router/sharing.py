"""Shares the inbox's partitions among the event-routers that are alive, and able to work.

They need not agree, for only a lease lets one read.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from time import monotonic

from services.contracts.internal import Present
from services.store import signals
from services.store.broker import Broker

HEARTBEAT_S = 1
SILENCE_S = 3.5
PROBE_PATIENCE_S = 2
FAILED_PROBES = 3  # in a row, after which it leaves its share to the others


class Share:
    def __init__(self, broker: Broker, probe: Callable[[], Awaitable[object]]) -> None:
        self._broker = broker
        self._probe = probe
        self._is_able = True
        self._id = secrets.token_hex(8)
        self._others: dict[str, float] = {}  # when each was last heard
        self._changed = asyncio.Event()

    async def run(self) -> None:
        await signals.listen(self._broker, Present, self._on_present)
        probing = asyncio.create_task(self._keep_probing())
        try:
            while True:
                await signals.send(self._broker, Present(self._id, has_left=not self._is_able))
                await asyncio.sleep(HEARTBEAT_S)
                for other, heard_at in list(self._others.items()):
                    if monotonic() - heard_at > SILENCE_S:
                        await self._on_present(Present(other, has_left=True))
        finally:
            probing.cancel()
            await signals.send(self._broker, Present(self._id, has_left=True))

    async def in_turn(self, partition: int, read: Callable[[], Awaitable[None]]) -> None:
        """Waits until the partition is ours, and stops the reading once it is not."""
        await self._until(partition, is_ours=True)
        reading = asyncio.ensure_future(read())
        losing = asyncio.create_task(self._until(partition, is_ours=False))
        try:
            await asyncio.wait([reading, losing], return_when=asyncio.FIRST_COMPLETED)
        finally:
            losing.cancel()
            reading.cancel()
            await asyncio.wait([reading])
        if not reading.cancelled():
            reading.result()

    async def _until(self, partition: int, *, is_ours: bool) -> None:
        while True:
            members = sorted([self._id, *self._others])
            if (self._is_able and members[partition % len(members)] == self._id) == is_ours:
                return
            await self._changed.wait()

    async def _on_present(self, present: Present) -> None:
        before = len(self._others)
        if present.has_left:
            self._others.pop(present.id, None)
        elif present.id != self._id:
            self._others[present.id] = monotonic()
        if len(self._others) != before:
            self._announce_change()

    async def _keep_probing(self) -> None:
        failures = 0
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            if not (self._others or failures):  # there is nobody to leave its share to
                continue
            try:
                async with asyncio.timeout(PROBE_PATIENCE_S):
                    await self._probe()
                failures = 0
            except Exception:  # whatever it is, the readers meet it too, and report it
                failures += 1
            if self._is_able != (failures < FAILED_PROBES):
                self._is_able = not self._is_able
                self._announce_change()

    def _announce_change(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
