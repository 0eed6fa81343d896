"""What applying one inbound event has at hand."""

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec

from domain.base import Address, Cause, Event
from domain.claims import Claim, event_key
from domain.errors import Refusal
from domain.levels import Levels
from services.contracts.inbound import Inbound
from services.contracts.internal import Origin
from services.event_router.known_ids import KnownIds
from services.settings.config import Config
from services.store.heads import Head
from services.store.keyring import DataKey
from services.store.reader import Reader
from services.store.repository import Repository, Written
from services.store.store import Store


class Repeat(Exception):
    """This very event was applied before."""

    def __init__(self, claim: Claim) -> None:
        self.claim = claim


async def followed_up(write: Awaitable[object], follow_up: Callable[[], Awaitable[None]]) -> None:
    """After a repeat too, whose first handler may have died in between."""
    try:
        await write
    except Repeat:
        await follow_up()
        raise
    await follow_up()


@dataclass(frozen=True)
class Lease:
    """One process's time as the only reader of a partition."""

    store: Store
    config: Config
    levels: Levels
    known: KnownIds
    began_at: float  # on the monotonic clock


@dataclass(frozen=True)
class Intake:
    lease: Lease
    workspace: str
    origin: Origin
    received_at: datetime  # by the inbox

    @property
    def store(self) -> Store:
        return self.lease.store

    def cause(self, event: Inbound, key: DataKey | None = None) -> Cause:
        """An event that carries personal text must come with its author's key."""
        essence = msgspec.json.encode(event.essence())
        digest = key.fingerprint(essence) if key else hashlib.sha256(essence).hexdigest()[:24]
        return Cause(event.type, event.id, digest, self.origin.actor)

    async def claim(self, key: str) -> Claim | None:
        return await self.lease.known.find(self.workspace, key)

    async def read[S, E: Event](self, reader: Reader[S, E], key: str = "") -> Head[S]:
        """For an aggregate that only inbound events change, so that a read in this lease holds."""
        return await reader.since(Address(self.workspace, key), self.lease.began_at)

    async def write_once[S, E: Event](
        self,
        repository: Repository[S, E],
        key: str,
        cause: Cause,
        decide: Callable[[Head[S]], Awaitable[Sequence[E]]],
    ) -> Written[S, E]:
        """The check for a repeat is part of the decision, so it holds against a former reader
        that has not noticed the end of its lease."""
        known = self.lease.known

        async def unless_repeated(head: Head[S]) -> Sequence[E]:
            await known.learn(repository, head)
            if earlier := await self.claim(event_key(cause.type, cause.id)):
                if earlier.digest == cause.digest or await self._is_erased(earlier):
                    raise Repeat(earlier)
                message = f"Another {cause.type} event has the id {cause.id!r} already."
                raise Refusal("id_conflict", message)
            return await decide(head)

        written = await repository.execute_on_head(Address(self.workspace, key), unless_repeated)
        await known.learn(repository, written.head)
        return written

    async def _is_erased(self, earlier: Claim) -> bool:
        """Then its text can no longer be compared, and the platform must not bring it back."""
        return not self.origin.own_chats_only and await self.store.keyring.is_void(earlier.digest)

    async def change[S, E: Event](
        self,
        repository: Repository[S, E],
        key: str,
        cause: Cause,
        decide: Callable[[S], Sequence[E]],
    ) -> None:
        async def on_head(head: Head[S]) -> Sequence[E]:
            return decide(head.state)

        await self.write_once(repository, key, cause, on_head)
