"""Lets other workspaces' events overtake a backlog in their partition. Each keeps its own order."""

import asyncio
from collections import Counter
from itertools import count

from domain.errors import Unavailable
from services.store import inbox
from services.store.broker import Broker
from services.store.inbox import Delivery
from services.telemetry import pause_after, report

MOST_WORKSPACES = 32  # with each batch
MOST_EVENTS = 4  # of each


class Overtaking:
    """Serves one lease of one partition."""

    def __init__(self, broker: Broker, partition: int) -> None:
        self._broker = broker
        self._partition = partition
        self._taken: set[int] = set()  # which the consumer may still deliver
        self._last_taken: dict[str, int] = {}

    def was_taken(self, delivery: Delivery) -> bool:
        return delivery.sequence in self._taken

    async def beside(self, batch: list[Delivery]) -> list[Delivery]:
        """The next events of the workspaces that have few in the batch, the least busy first."""
        end = batch[-1].sequence
        self._taken = {sequence for sequence in self._taken if sequence >= batch[0].sequence}
        self._last_taken = {name: at for name, at in self._last_taken.items() if at > end}
        waiting = await inbox.depths(self._broker, self._partition)
        in_batch = Counter([each.workspace for each in batch])
        others = [name for name, _ in waiting.most_common()[::-1] if in_batch[name] <= MOST_EVENTS]
        others = [name for name in others if waiting[name] > in_batch[name]][:MOST_WORKSPACES]
        found = await asyncio.gather(*(self._next_of(name, end) for name in others))
        return [delivery for deliveries in found for delivery in deliveries]

    async def acknowledge(self, delivery: Delivery) -> None:
        for failures in count(1):
            try:
                return await self._broker.delete("INBOX", delivery.sequence)
            except Unavailable as error:
                report("An event is waiting", error)
                await pause_after(failures)
        return None

    async def _next_of(self, workspace: str, after: int) -> list[Delivery]:
        found: list[Delivery] = []
        after = self._last_taken.get(workspace, after)
        while len(found) < MOST_EVENTS and (
            delivery := await inbox.next_of(self._broker, self._partition, workspace, after)
        ):
            after = self._last_taken[workspace] = delivery.sequence
            self._taken.add(after)
            found.append(delivery)
        return found
