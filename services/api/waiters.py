"""Lets a poster wait until its event is applied and, if that is a question, answered."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from time import monotonic

from domain.base import Address
from domain.conversation.request import Request
from domain.errors import Refusal, Unavailable
from projections.requests import REQUESTS
from services.contracts.internal import Applied, Ended
from services.store import signals
from services.store.store import Store

APPLY_TIMEOUT_S = 60
LOOK_EVERY_S = 5  # in case a signal was lost
AGAIN = "The event is stored, and posting it again is safe."


@dataclass(eq=False)
class Ticket:
    id: str
    workspace: str
    event_id: str
    applied: Applied | None = None
    ended: Request | None = None
    news: asyncio.Event = field(default_factory=asyncio.Event)


class Waiters:
    def __init__(self, store: Store, deadline_s: float) -> None:
        self._store = store
        self._patience_s = deadline_s + APPLY_TIMEOUT_S
        self._ids = map(f"{secrets.token_hex(8)}-{{}}".format, count())
        self._tickets: dict[str | None, Ticket] = {}
        self._by_event: defaultdict[tuple[str, str], set[Ticket]] = defaultdict(set)
        self._closed = False

    async def listen(self) -> None:
        await signals.listen(self._store.broker, Applied, self._on_applied)
        await signals.listen(self._store.broker, Ended, self._on_ended)

    def close(self) -> None:
        self._closed = True
        for ticket in self._tickets.values():
            ticket.news.set()

    @contextmanager
    def ticket(self, workspace: str, event_id: str) -> Iterator[Ticket]:
        """Take it before posting the event, so that no signal comes too early."""
        ticket, key = Ticket(next(self._ids), workspace, event_id), (workspace, event_id)
        self._tickets[ticket.id] = ticket
        self._by_event[key].add(ticket)
        try:
            yield ticket
        finally:
            del self._tickets[ticket.id]
            self._by_event[key].remove(ticket)
            if not self._by_event[key]:
                del self._by_event[key]

    async def result(self, ticket: Ticket) -> Request | None:
        """The ended request for a question, and None for any other event."""
        began = monotonic()
        while ticket.applied is None:
            if not await self._news(ticket, APPLY_TIMEOUT_S):
                raise Unavailable(f"No event router has applied the event yet. {AGAIN}")
        if error := ticket.applied.error:
            raise Refusal(error.code, error.message)
        if not ticket.applied.is_request:
            return None
        look = ticket.applied.is_repeat
        while ticket.ended is None:
            if look and (request := await self._settled(ticket)):
                return request
            if monotonic() - began > self._patience_s:
                raise Unavailable(f"The request has not ended yet. {AGAIN}")
            look = not await self._news(ticket, LOOK_EVERY_S)
        return ticket.ended

    async def _news(self, ticket: Ticket, timeout_s: float) -> bool:
        if self._closed:
            raise Unavailable(f"This replica is stopping. {AGAIN}")
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await ticket.news.wait()
        heard = ticket.news.is_set()
        ticket.news.clear()
        return heard

    async def _settled(self, ticket: Ticket) -> Request | None:
        with suppress(Unavailable):
            database = await self._store.current_projections()
            row = await REQUESTS.get(database, ticket.workspace, ticket.event_id)
            if row and row.request.ending:
                ledger = await self._store.ledgers.latest(Address(ticket.workspace))
                return None if ledger.state.holds_of(ticket.event_id) else row.request
        return None

    def _on_applied(self, applied: Applied) -> None:
        if ticket := self._tickets.get(applied.waiter):
            ticket.applied = applied
            ticket.news.set()

    def _on_ended(self, ended: Ended) -> None:
        key = ended.workspace, ended.request.question.request_id
        for ticket in self._by_event.get(key, ()):
            ticket.ended = ended.request
            ticket.news.set()
