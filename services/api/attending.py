"""A request whose caller waits for it, and which is cancelled once they have gone."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from domain.base import Address, Cause
from domain.conversation import state as conversation
from domain.conversation.events import ConversationEvent
from domain.conversation.request import ERASED, Request
from domain.conversation.state import Conversation
from domain.conversation.steps import RequestCompleted, RequestFailed
from domain.errors import Failure, Refusal
from services.api.errors import failure_of
from services.api.sending import Sender
from services.api.session import Session
from services.api.waiters import Ticket
from services.calls.cancelling import stop_work


@contextmanager
def attending(
    session: Session, sender: Sender, address: Address, request_id: str
) -> Iterator[Ticket]:
    with session.backend.waiters.ticket(session.workspace, request_id) as ticket:
        ticket.conversation_id = address.key

        def leave(our_fault: Failure | None) -> None:
            if ticket.ended is None:
                session.backend.in_background(_withdraw(session, address, request_id, our_fault))

        sender.headers.append((b"x-request-id", request_id.encode()))
        try:
            yield ticket
        except asyncio.CancelledError:
            leave(None)
            raise
        except Exception as error:
            leave(failure_of(error))
            raise


async def ended(session: Session, ticket: Ticket) -> Request:
    while ticket.ended is None:
        await session.backend.waiters.wait(ticket)
    return ticket.ended


async def completed(session: Session, request: Request) -> RequestCompleted:
    """Raises the failure of one that has failed."""
    assert request.ending
    if not isinstance(ending := request.ending, RequestCompleted):
        raise Refusal.of(ending.error)
    if not await session.store.keyring.can_open(ending.reply):
        raise Refusal.of(ERASED)
    return ending


async def _withdraw(
    session: Session, address: Address, request_id: str, our_fault: Failure | None
) -> None:
    """A caller who leaves cancels the call, and pays for it. One whom we fail does not pay."""
    cause = Cause("caller.left", request_id, "", session.caller.user_id)
    request = None

    def decide(state: Conversation) -> list[ConversationEvent]:
        nonlocal request
        request, now = state.open.get(request_id), datetime.now(UTC)
        if our_fault:
            return conversation.end(state, RequestFailed(now, request_id, our_fault))
        return conversation.cancel(state, now, cause, request_id)

    await session.store.conversations.execute(address, decide)
    if request:
        await stop_work(session.store, session.workspace, request.question)
