"""Reads aggregates: from the cache, else from a snapshot and the few commits after it."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import reduce
from math import inf
from time import monotonic
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from domain.base import Address, Event, Recorded
from domain.errors import Unavailable
from services.store import commits
from services.store.broker import Broker, StoredMessage
from services.store.following import follow
from services.store.heads import Head, Heads

MOST_ONE_BY_ONE = 200  # commits; for more, a consumer is worth its making
SHORT_SEARCH = 5000  # messages of a stream: about one of the server's files
FEW_COMMITS = 16
FEW_WHEN_COLD = 3


@dataclass(frozen=True)
class Aggregate[S, E: Event]:
    stream: str
    subject: Callable[[Address], str]
    initial: S
    evolve: Callable[[S, E], S]
    events: Any  # the union that E stands for
    cached: int  # how many are kept in memory
    tail_bytes: int = 2048  # of each one's latest commits
    all_tails_bytes: int = 1024 * 1024
    snapshot_every: int = 16  # commits


class Stored(Struct, frozen=True):
    sequence: int
    events: list[Recorded[Event]]


class _Snapshot[S](Struct, frozen=True):
    shape: str
    state: S
    sequence: int
    number: int
    hash: str | None


class Reader[S, E: Event]:
    def __init__(self, broker: Broker, aggregate: Aggregate[S, E]) -> None:
        self.broker = broker
        self.aggregate = aggregate
        self.heads: Heads[S] = Heads(aggregate.cached, aggregate.all_tails_bytes)
        self._replaying = asyncio.Lock()
        self._commits = commits.decoder_of(aggregate.events)
        state_type: Any = type(aggregate.initial)
        self._snapshots = msgspec.json.Decoder(_Snapshot[state_type])
        schema = msgspec.json.encode(msgspec.json.schema(state_type))
        self._shape = hashlib.sha256(schema).hexdigest()[:16]

    def cached(self, address: Address) -> Head[S]:
        """What is known without asking. An aggregate that is not cached is merely far behind."""
        return self.heads.get(address) or Head(address, self.aggregate.initial)

    async def at_least(self, address: Address, sequence: int) -> Head[S]:
        head = self.cached(address)
        return head if head.sequence >= sequence else await self.latest(address)

    async def since(self, address: Address, moment: float) -> Head[S]:
        """With every commit that was made before `moment` on the monotonic clock."""
        head = self.cached(address)
        return head if head.confirmed_at >= moment else await self.latest(address)

    async def latest(self, address: Address) -> Head[S]:
        head, asked_at = self.cached(address), monotonic()
        subject = self.aggregate.subject(address)
        last = await self.broker.last(self.aggregate.stream, subject)
        if (last.seq if last else 0) < head.sequence:
            raise Unavailable(f"{self.aggregate.stream} has lost commits that it once held.")
        if last and last.seq > head.sequence:
            head = await self._catch_up(head, last)
        return self.remember(replace(head, confirmed_at=asked_at))

    async def commits_after(self, head: Head[S], sequence: int) -> AsyncIterator[Stored]:
        """Those up to `head`, from its tail as far as that reaches back."""
        end, linked = head.before_tail, list[StoredMessage]()
        if end - sequence > SHORT_SEARCH:
            end, linked = await self._walk_back(head.address, end, sequence, FEW_COMMITS)
        while sequence < end:
            message = await self._message_after(head.address, sequence)
            sequence = message.seq
            yield self._decoded(head.address, message)
        for message in (*linked, *head.tail):
            if message.seq > sequence:
                yield self._decoded(head.address, message)

    async def event_at(self, address: Address, position: int) -> Event | None:
        subject, after = self.aggregate.subject(address), commits.sequence_of(position) - 1
        message = await self.broker.next(self.aggregate.stream, subject, after)
        events = self._decoded(address, message).events if message else []
        return next((each.event for each in events if each.position == position), None)

    def advance(self, head: Head[S], message: StoredMessage, state: S) -> Head[S]:
        tail, before_tail = [*head.tail, message], head.before_tail
        size = head.tail_bytes + len(message.data)
        while size > self.aggregate.tail_bytes:
            dropped = tail.pop(0)
            size, before_tail = size - len(dropped.data), dropped.seq
        place = message.seq, head.number + 1, commits.hash_of(message.data)
        return Head(head.address, state, *place, tuple(tail), size, before_tail)

    def remember(self, head: Head[S]) -> Head[S]:
        known = self.cached(head.address)
        if known.sequence > head.sequence:
            head = replace(known, confirmed_at=max(known.confirmed_at, head.confirmed_at))
        self.heads.put(head)
        return head

    async def save_snapshot(self, head: Head[S]) -> None:
        snapshot = _Snapshot(self._shape, head.state, head.sequence, head.number, head.hash)
        if len(data := msgspec.json.encode(snapshot)) <= commits.MAX_BYTES:
            with suppress(Unavailable):  # without it, the next cold load is only slower
                await self.broker.publish(f"snapshot.{self.aggregate.subject(head.address)}", data)

    async def _catch_up(self, head: Head[S], last: StoredMessage) -> Head[S]:
        """A cold load leaves a snapshot: each old commit may cost the server a file of its own."""
        commit, is_cold = self._commits.decode(last.data), not head.sequence
        if commit.number - head.number > (
            FEW_WHEN_COLD if is_cold else self.aggregate.snapshot_every
        ):
            head = await self._from_snapshot(head)
        if commit.number - head.number > MOST_ONE_BY_ONE:
            head = await self._replay(head, last.seq)
        _, between = await self._walk_back(head.address, commit.previous_sequence, head.sequence)
        head = reduce(self._fold, between, head)
        if head.sequence < last.seq:
            head = self._fold(head, last)
        if is_cold and len(between) >= FEW_WHEN_COLD:
            await self.save_snapshot(head)
        return head

    async def _from_snapshot(self, head: Head[S]) -> Head[S]:
        subject = f"snapshot.{self.aggregate.subject(head.address)}"
        if message := await self.broker.last("SNAPSHOTS", subject):
            with suppress(msgspec.DecodeError):  # another release's is of no use
                found = self._snapshots.decode(message.data)
                if found.shape == self._shape and found.sequence > head.sequence:
                    place = found.sequence, found.number, found.hash
                    return Head(head.address, found.state, *place, before_tail=found.sequence)
        return head

    async def _replay(self, head: Head[S], through: int) -> Head[S]:
        """For want of a snapshot, as after an upgrade. It leaves one."""
        async with self._replaying:  # whoever waits for the same one then finds it cached
            if (head := self.remember(head)).sequence >= through:
                return head
            subject = self.aggregate.subject(head.address)
            following = follow(self.broker, self.aggregate.stream, head.sequence, subject)
            async with aclosing(following) as batches:
                while head.sequence < through:
                    head = reduce(self._fold, await anext(batches), head)
                    self.remember(head)
            await self.save_snapshot(head)
            return head

    async def _walk_back(
        self, address: Address, end: int, after: int, most: float = inf
    ) -> tuple[int, list[StoredMessage]]:
        """The commits up to `end`, oldest first, and the sequence of the one before them.

        By their links: to search forward, the server reads all that others wrote in between.
        """
        subject, found = self.aggregate.subject(address), list[StoredMessage]()
        while end > after and len(found) < most:
            message = await self.broker.get(self.aggregate.stream, end)
            if message is None or message.subject != subject:
                raise Unavailable(f"{subject} has no commit at {end}, though it should.")
            if (previous := commits.previous_of(message)) >= end:
                raise Unavailable(f"The chain of {subject} is broken at sequence {end}.")
            found.append(message)
            end = previous
        return end, found[::-1]

    async def _message_after(self, address: Address, sequence: int) -> StoredMessage:
        subject = self.aggregate.subject(address)
        if message := await self.broker.next(self.aggregate.stream, subject, sequence):
            return message
        raise Unavailable(f"{subject} has no commit after {sequence}, though it should.")

    def _decoded(self, address: Address, message: StoredMessage) -> Stored:
        events = self._commits.decode(message.data).events
        return Stored(message.seq, commits.recorded(address, message.seq, events))

    def _fold(self, head: Head[S], message: StoredMessage) -> Head[S]:
        commit: commits.Commit[Any] = self._commits.decode(message.data)
        if (commit.previous_sequence, commit.previous_hash) != (head.sequence, head.hash):
            subject = self.aggregate.subject(head.address)
            raise Unavailable(f"The chain of {subject} is broken at sequence {message.seq}.")
        state = reduce(self.aggregate.evolve, commit.events, head.state)
        return self.advance(head, message, state)
