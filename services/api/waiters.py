"""Lets a caller wait until an event is applied, and until a request has ended."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from time import monotonic

from domain.base import Address
from domain.conversation.request import Request
from domain.errors import Refusal, Unavailable
from domain.ledger.state import EPOCH
from projections.requests import REQUESTS
from services.contracts.internal import Applied, Ended
from services.store import signals
from services.store.store import Store

APPLY_TIMEOUT_S = 60
LOOK_EVERY_S = 5  # in case a signal was lost
AGAIN = "Asking again is safe."


@dataclass(eq=False)
class Ticket:
    id: str
    workspace: str
    request_id: str
    conversation_id: str | None = None  # where it is known, a look costs less
    deadline: datetime = EPOCH  # where it is known, for a long request has a later one
    applied: Applied | None = None
    ended: Request | None = None
    news: asyncio.Event = field(default_factory=asyncio.Event)
    taken_at: float = field(default_factory=monotonic)


class Waiters:
    def __init__(self, store: Store, deadline_s: float) -> None:
        self._store = store
        self._patience_s = deadline_s + APPLY_TIMEOUT_S
        self._ids = map(f"{secrets.token_hex(8)}-{{}}".format, count())
        self._tickets: dict[str | None, Ticket] = {}
        self._by_request: defaultdict[tuple[str, str], set[Ticket]] = defaultdict(set)
        self._closed = False

    async def listen(self) -> None:
        await signals.listen(self._store.broker, Applied, self._on_applied)
        await signals.listen(self._store.broker, Ended, self._on_ended)

    def close(self) -> None:
        self._closed = True
        for ticket in self._tickets.values():
            ticket.news.set()

    @contextmanager
    def ticket(self, workspace: str, request_id: str) -> Iterator[Ticket]:
        """Take it before posting the event, so that no signal comes too early."""
        ticket, key = Ticket(next(self._ids), workspace, request_id), (workspace, request_id)
        self._tickets[ticket.id] = ticket
        self._by_request[key].add(ticket)
        try:
            yield ticket
        finally:
            del self._tickets[ticket.id]
            self._by_request[key].remove(ticket)
            if not self._by_request[key]:
                del self._by_request[key]

    async def applied(self, ticket: Ticket) -> Applied:
        while ticket.applied is None:
            if not await self._news(ticket, APPLY_TIMEOUT_S):
                raise Unavailable(f"The event is stored, but not applied yet. {AGAIN}")
        if error := ticket.applied.error:
            raise Refusal.of(error)
        return ticket.applied

    async def result(self, ticket: Ticket) -> Request | None:
        """The ended request for an event that has one, and None for any other."""
        if not (applied := await self.applied(ticket)).is_request:
            return None
        if applied.may_have_ended:
            await self.look(ticket)
        while ticket.ended is None:
            await self.wait(ticket)
        return ticket.ended

    async def wait(self, ticket: Ticket, timeout_s: float = LOOK_EVERY_S) -> bool:
        """For any news of a request. Returns whether there was some."""
        if monotonic() - ticket.taken_at > self._patience_s and datetime.now(UTC) > ticket.deadline:
            raise Unavailable(f"The request has not ended yet. {AGAIN}")
        if not (heard := await self._news(ticket, timeout_s)):
            await self.look(ticket)
        return heard

    async def look(self, ticket: Ticket) -> None:
        store, workspace, request_id = self._store, ticket.workspace, ticket.request_id
        with suppress(Unavailable):
            if ticket.conversation_id:
                address = Address(workspace, ticket.conversation_id)
                moment = max(ticket.taken_at, monotonic() - LOOK_EVERY_S)
                head = await store.conversations.since(address, moment)
                if request_id in head.state.open:
                    return
            row = await REQUESTS.get(await store.current_projections(), workspace, request_id)
            if row and row.request.ending:
                ledger = await store.ledgers.latest(Address(workspace))
                if not ledger.state.holds_of(request_id):
                    ticket.ended = row.request

    async def _news(self, ticket: Ticket, timeout_s: float) -> bool:
        if self._closed:
            raise Unavailable(f"This replica is stopping. {AGAIN}")
        if not ticket.news.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    await ticket.news.wait()
        heard = ticket.news.is_set()
        ticket.news.clear()
        return heard

    async def _on_applied(self, applied: Applied) -> None:
        if ticket := self._tickets.get(applied.waiter):
            ticket.applied = applied
            ticket.news.set()

    async def _on_ended(self, ended: Ended) -> None:
        key = ended.workspace, ended.request.question.request_id
        for ticket in self._by_request.get(key, ()):
            ticket.ended = ended.request
            ticket.news.set()
