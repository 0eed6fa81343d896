"""A request's text as server-sent events."""

from contextlib import suppress
from urllib.parse import unquote

from litestar import get
from litestar.openapi import ResponseSpec
from litestar.params import FromPath
from litestar.types import ASGIApp

from domain.base import Address
from domain.conversation.request import Request
from domain.errors import Refusal
from services.api.requests import if_visible, present, visible_request
from services.api.sending import KEEP_ALIVE, Sender, event, sending
from services.api.session import Session
from services.api.waiters import APPLY_TIMEOUT_S
from services.contracts.outbound import LiveText
from services.contracts.resources import Error
from services.store import inbox

_EVENTS = ResponseSpec(
    LiveText,
    generate_examples=False,
    media_type="text/event-stream",
    description="Pieces of text, then an event named `end` with the AIRequest.",
)


@get("/api/v1/requests/{id:str}/stream", responses={200: _EVENTS})
async def get_stream(session: Session, id: FromPath[str]) -> ASGIApp:
    """Its text from the start, whenever the reader joins."""
    question = (await _once_accepted(session, unquote(id))).question
    if not session.may_read_text_of(question.user_id):
        session.require("platform")
    waiters, readers = session.backend.waiters, session.backend.readers

    async def write(sender: Sender) -> None:
        with waiters.ticket(session.workspace, question.request_id) as ticket:
            async with readers.reader(ticket, question.kind) as reader:
                await readers.ask_for_text(ticket)
                await sender.events(KEEP_ALIVE)
                ticket.conversation_id, ticket.deadline = (
                    question.conversation_id,
                    question.deadline,
                )
                await waiters.look(ticket)
                async for piece in readers.follow(reader, question):
                    await sender.events(event(piece) if piece else KEEP_ALIVE)
        assert ticket.ended
        await sender.events(event(await present(session, ticket.ended), "end"), is_last=True)

    return sending(write, lambda failure: event(Error(failure), "error"))


async def _once_accepted(session: Session, request_id: str) -> Request:
    with suppress(Refusal):
        return await _find(session, request_id)
    # A question that was answered with 202 a moment ago may still be in the inbox.
    await inbox.until_taken(session.store.broker, session.workspace, APPLY_TIMEOUT_S)
    with suppress(Refusal):
        return await _find(session, request_id)
    return await visible_request(session, request_id)


async def _find(session: Session, request_id: str) -> Request:
    """In its conversation if that is known, for the projections would hold up the first words."""
    try:
        conversation_id = session.backend.posted_to.get((session.workspace, request_id))
    except KeyError:
        return await visible_request(session, request_id)
    head = await session.store.conversations.latest(Address(session.workspace, conversation_id))
    return if_visible(session, head.state.open.get(request_id))
