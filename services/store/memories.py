"""Keeps profiles, and opens and seals what they remember."""

from collections.abc import Awaitable, Callable, Sequence
from math import inf
from time import monotonic

from eventsourcing.application import LRUCache

from domain.base import Address, Sealed
from domain.dialogue.turns import as_data
from domain.memory.facts import Memory
from domain.memory.profile import Card, Profile, ProfileEvent, Revision
from services.contracts.internal import ProfileChanged
from services.store import signals
from services.store.aggregates import PROFILE
from services.store.broker import Broker
from services.store.heads import Head
from services.store.keyring import DataKey, Keyring
from services.store.repository import Repository, Written

TRUSTED_S = 5  # how long a lost signal can leave a prompt with an old profile


class Profiles(Repository[Profile, ProfileEvent]):
    """Each write is signalled, so that a prompt need not ask the stream for its user's profile."""

    def __init__(self, broker: Broker) -> None:
        super().__init__(broker, PROFILE)
        self._signalled: LRUCache[Address, float] = LRUCache(PROFILE.cached)
        self._counted_at: LRUCache[Address, float] = LRUCache(PROFILE.cached)

    async def execute_on_head(
        self, address: Address, decide: Callable[[Head[Profile]], Awaitable[Sequence[ProfileEvent]]]
    ) -> Written[Profile, ProfileEvent]:
        written = await super().execute_on_head(address, decide)
        if any(isinstance(event, Revision) for event in written.events):
            await signals.send(self.broker, ProfileChanged(*address, written.head.sequence))
        return written

    async def listen(self) -> None:
        await signals.listen(self.broker, ProfileChanged, self._on_changed)

    async def for_a_prompt(self, user: Address) -> Profile:
        head, now = self.cached(user), monotonic()
        if head.sequence >= _get(self._signalled, user, 0):
            if max(head.confirmed_at, _get(self._counted_at, user, -inf)) >= now - TRUSTED_S:
                return head.state
            if head.number and head.number == await self._count_commits(user):
                self._counted_at.put(user, now)
                return head.state
        return (await self.latest(user)).state

    async def _count_commits(self, user: Address) -> int:
        """To give the last one, the server would read its file of 8 MB, and keep that a while.

        A replica that has just started may answer this, so no write can rest on it.
        """
        counts = await self.broker.counts(PROFILE.stream, PROFILE.subject(user))
        return sum(counts.values())

    async def _on_changed(self, changed: ProfileChanged) -> None:
        self._signalled.put(Address(changed.workspace, changed.user_id), changed.sequence)


def _get(cache: LRUCache[Address, float], user: Address, default: float) -> float:
    try:
        return cache.get(user)
    except KeyError:
        return default


async def memory_of(keyring: Keyring, card: Card | None) -> Memory:
    return await keyring.open_as(card.memory if card else None, Memory) or Memory()


def sealed_with_changes(key: DataKey, before: Memory, after: Memory) -> tuple[Sealed, Sealed]:
    return key.seal(as_data(after)), key.seal(as_data(after.changes_since(before)))
