"""The one append loop: load, decide, append on condition, and decide again after a conflict."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context
from dataclasses import dataclass, field
from functools import reduce
from time import monotonic
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from domain.base import Address, Event
from domain.errors import Refusal, Unavailable
from services.store import commits
from services.store.broker import Broker, Conflict, StoredMessage
from services.store.heads import Head
from services.store.reader import Aggregate, Reader
from services.telemetry import pause_after, report


class Written[S, E: Event](NamedTuple):
    events: Sequence[E]
    head: Head[S]  # after the commit, which other commands may have shared


@dataclass
class _Command[S, E: Event]:
    decide: Callable[[Head[S]], Awaitable[Sequence[E]]]
    result: asyncio.Future[Written[S, E]] = field(default_factory=asyncio.Future)
    asked_at: float = field(default_factory=monotonic)


@dataclass
class _Draft[S, E: Event]:
    """The next commit, and what each command that shares it will be told."""

    state: S
    events: list[E] = field(default_factory=list)
    encoded: list[msgspec.Raw] = field(default_factory=list)
    size: int = 0
    decisions: list[tuple[_Command[S, E], Sequence[E] | Exception]] = field(default_factory=list)


class Repository[S, E: Event](Reader[S, E]):
    def __init__(self, broker: Broker, aggregate: Aggregate[S, E]) -> None:
        super().__init__(broker, aggregate)
        self._waiting: dict[Address, list[_Command[S, E]]] = {}
        self._writers: set[asyncio.Task[None]] = set()

    async def execute(self, address: Address, decide: Callable[[S], Sequence[E]]) -> Written[S, E]:
        """Stores what `decide` returns, or raises what it raises. It may be called many times."""

        async def on_head(head: Head[S]) -> Sequence[E]:
            return decide(head.state)

        return await self.execute_on_head(address, on_head)

    async def execute_on_head(
        self, address: Address, decide: Callable[[Head[S]], Awaitable[Sequence[E]]]
    ) -> Written[S, E]:
        command = _Command(decide)
        if address not in self._waiting:
            self._waiting[address] = []
            # It serves many requests, so its log lines must not name the first.
            writer = asyncio.create_task(self._write(address), context=Context())
            self._writers.add(writer)
            writer.add_done_callback(self._writers.discard)
        self._waiting[address].append(command)
        return await command.result

    async def _write(self, address: Address) -> None:
        """Commands that wait on one aggregate share its next commit."""
        commands, failures, stale = self._waiting[address], 0, False
        while commands:
            try:
                head = await self.latest(address) if stale else self.cached(address)
                stale = not await self._commit(head, commands)
                failures = 0
            except (Conflict, Unavailable) as error:
                failures, stale = failures + 1, True
                if isinstance(error, Unavailable):
                    report("A write is waiting", error)
                    await pause_after(failures)
                elif failures > 1:
                    await pause_after(failures, first_s=0.001, longest_s=0.02)
            except Exception as error:
                for command in commands:
                    _resolve(command, error, self.cached(address))
            commands[:] = [command for command in commands if not command.result.done()]
        del self._waiting[address]

    async def _commit(self, head: Head[S], commands: list[_Command[S, E]]) -> bool:
        """False when some command must be decided again, on a head that is known to be current."""
        draft = await self._draft(head, commands)
        if draft.events:
            head = await self._append(head, draft)
        # A refusal writes nothing, so no conflict would reveal that it rests on a stale head.
        sound = [each for each in draft.decisions if each[0].asked_at <= head.confirmed_at]
        for command, decision in sound:
            _resolve(command, decision, head)
        if draft.events and head.number % self.aggregate.snapshot_every == 0:
            await self.save_snapshot(head)
        return len(sound) == len(draft.decisions)

    async def _draft(self, head: Head[S], commands: list[_Command[S, E]]) -> _Draft[S, E]:
        draft: _Draft[S, E] = _Draft(head.state)
        for command in [each for each in commands if not each.result.done()]:
            try:
                events = await command.decide(replace(head, state=draft.state))
                encoded = [msgspec.Raw(msgspec.json.encode(event)) for event in events]
                size = draft.size + sum(map(len, encoded))
                if size > commits.MAX_BYTES or len(draft.events) + len(events) > commits.MAX_EVENTS:
                    if draft.events:
                        break
                    raise Refusal("too_large", "The event is too large to store.")
                draft.state = reduce(self.aggregate.evolve, events, draft.state)
            except Exception as error:
                draft.decisions.append((command, error))
            else:
                draft.decisions.append((command, events))
                draft.events += events
                draft.encoded += encoded
                draft.size = size
        return draft

    async def _append(self, head: Head[S], draft: _Draft[S, E]) -> Head[S]:
        commit = commits.Commit(
            format=1,
            id=secrets.token_hex(12),
            workspace=head.address.workspace,
            key=head.address.key,
            number=head.number + 1,
            previous_sequence=head.sequence,
            previous_hash=head.hash,
            events=draft.encoded,
        )
        data, sent_at = msgspec.json.encode(commit), monotonic()
        subject = self.aggregate.subject(head.address)
        try:
            sequence = await self.broker.append(subject, data, head.sequence)
        except Conflict:
            if not self.broker.client.is_clustered:
                raise
            # A replaced leader may have refused the very append that its successor stored.
            sequence = await self._resolve_doubt(subject, data, head.sequence)
        except Unavailable as error:
            report("A write is waiting", error)
            sequence = await self._resolve_doubt(subject, data, head.sequence)
        written = self.advance(head, StoredMessage(sequence, data), draft.state)
        written = replace(written, confirmed_at=sent_at)
        self.remember(written)
        return written

    async def _resolve_doubt(self, subject: str, data: bytes, after: int) -> int:
        """An unanswered append may have landed, or may yet. So send the very same bytes until
        some commit takes that place, and see whose it is."""
        failures = 1
        while True:
            try:
                found = await self.broker.next(self.aggregate.stream, subject, after)
                if found is None:
                    return await self.broker.append(subject, data, after)
            except Conflict, Unavailable:
                failures += 1
                await pause_after(failures)
                continue
            if found.data != data:
                raise Conflict
            return found.seq


def _resolve[S, E: Event](
    command: _Command[S, E], decision: Sequence[E] | Exception, head: Head[S]
) -> None:
    if command.result.done():  # its caller was cancelled
        return
    if isinstance(decision, Exception):
        command.result.set_exception(decision)
    else:
        command.result.set_result(Written(decision, head))
