"""Keeps a provider's queue short, so that no workspace's backlog stands in another's way.

The queue is first in, first out. So it takes only what the provider will reach in a moment. Any
other job waits in its workspace's line, and the lines take turns.
"""

import asyncio
import math
import secrets
from collections import Counter
from contextlib import suppress
from itertools import count
from time import monotonic

import msgspec

from services.contracts.internal import Job, Lined, RegistryName
from services.store import signals
from services.store.broker import Broker, JetStreamError, digest

STREAM = "LINES"
CONSUMER_NOT_FOUND = 10014
MOMENT_S = 0.5
LOOK_EVERY_S = 0.025  # while jobs are waiting for room
TRUSTED_S = 1
IDLE_LOOK_EVERY_S = 4  # in case a signal was lost
MOST_AT_ONCE = 256


class _InLine(msgspec.Struct, frozen=True):
    id: str  # by which the queue knows it, should it come twice
    job: Job


class Queue:
    """One provider's queue and its lines, as this process last saw them."""

    def __init__(self, broker: Broker, registry: RegistryName, provider_id: str) -> None:
        name = digest(provider_id)
        self.subject, self.consumer = f"work.{registry}.{name}", f"{registry}-{name}"
        self.free_slots = self.queued = 0
        self.lines: dict[str, int] = {}  # their lengths, by workspace
        self._broker = broker
        self._line = f"line.{registry}.{name}"
        self._looked_at = -math.inf
        self._looking = asyncio.Lock()
        self._delivered = 0
        self._pace = 0.0  # jobs in a moment
        self._lead = 0  # how many may wait in the queue itself
        self._room = 0  # for jobs that would pass no line

    @property
    def waiting(self) -> int:
        return self.queued + sum(self.lines.values())

    async def look(self, max_age_s: float = 0) -> None:
        moment = monotonic() - max_age_s
        if self._looked_at < moment:
            async with self._looking:
                if self._looked_at < moment:
                    await self._look()

    async def add(self, job: Job, id: str | None) -> None:
        await self.look(TRUSTED_S if self._room > 0 else LOOK_EVERY_S)
        if self._room > 0:
            self._room -= 1
            return await self._enqueue(job, id)
        waiting = msgspec.json.encode(_InLine(id or secrets.token_hex(16), job))
        await self._broker.publish(f"{self._line}.{job.workspace}", waiting)
        return await signals.send(self._broker, Lined(self.subject))

    async def feed(self, news: asyncio.Event) -> None:
        """Any number of replicas may do so at once: the queue drops a job that comes twice."""
        turns, last_turn = count(1), Counter[str]()
        while True:
            news.clear()
            await self.look()
            last_turn = Counter({name: last_turn[name] for name in self.lines})
            shares = Counter[str]()
            room = min(self._room_in_queue(), MOST_AT_ONCE)
            order = sorted(self.lines, key=last_turn.__getitem__)
            while order and shares.total() < room:
                for workspace in order[: room - shares.total()]:
                    shares[workspace] += 1
                    last_turn[workspace] = next(turns)
                order = [name for name in order if shares[name] < self.lines[name]]
            await asyncio.gather(*(self._admit(*share) for share in shares.items()))
            if not self.lines:
                with suppress(TimeoutError):
                    async with asyncio.timeout(IDLE_LOOK_EVERY_S):
                        await news.wait()
            elif not shares:
                await asyncio.sleep(LOOK_EVERY_S)

    async def _admit(self, workspace: str, share: int) -> None:
        subject, sequence = f"{self._line}.{workspace}", 0
        sending: list[_InLine] = []
        while len(sending) < share and (
            found := await self._broker.next(STREAM, subject, sequence)
        ):
            sequence = found.seq
            sending.append(msgspec.json.decode(found.data, type=_InLine))
        if sending:
            await asyncio.gather(*(self._enqueue(each.job, each.id) for each in sending))
            await self._broker.api(
                f"STREAM.PURGE.{STREAM}", {"filter": subject, "seq": sequence + 1}
            )

    async def _enqueue(self, job: Job, id: str | None) -> None:
        headers = {"Nats-Msg-Id": id} if id else None
        await self._broker.publish(self.subject, msgspec.json.encode(job), headers)

    def _room_in_queue(self) -> int:
        return self.free_slots + self._lead - self.queued

    async def _look(self) -> None:
        began = monotonic()
        lengths, _ = await asyncio.gather(
            self._broker.counts(STREAM, f"{self._line}.*"), self._look_at_consumer(began)
        )
        self.lines = {subject.rpartition(".")[2]: n for subject, n in lengths.items()}
        self._room, self._looked_at = self._room_in_queue() - sum(lengths.values()), began

    async def _look_at_consumer(self, now: float) -> None:
        try:
            info = await self._broker.api(f"CONSUMER.INFO.WORK.{self.consumer}")
        except JetStreamError as error:
            if error.code != CONSUMER_NOT_FOUND:
                raise
            self.free_slots = self.queued = self._lead = 0  # no router has served it yet
            return
        self.free_slots = info["config"]["max_ack_pending"] - info["num_ack_pending"]
        self.queued, delivered = info["num_pending"], info["delivered"]["consumer_seq"]
        moments = (now - self._looked_at) / MOMENT_S
        kept = math.exp(-moments)
        self._pace = self._pace * kept + max(0, delivered - self._delivered) / moments * (1 - kept)
        self._delivered, self._lead = delivered, max(1, int(self._pace))
