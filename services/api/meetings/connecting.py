"""Starts and finishes a meeting, by posting the event that does so."""

import secrets

import msgspec
from litestar import post

from services.api.session import HttpRequest, Session, read_json
from services.contracts import inbound
from services.contracts.documents import MeetingChange, MeetingStatus
from services.contracts.internal import Origin
from services.store import inbox


@post("/love/connect", status_code=200, request_max_body_size=inbound.MAX_EVENT_BYTES)
async def post_connect(request: HttpRequest, session: Session) -> MeetingStatus:
    """Starts a meeting, as `meeting.started` does."""
    return MeetingStatus(await _apply(request, session, inbound.MeetingStarted), "started")


@post("/love/disconnect", status_code=200, request_max_body_size=inbound.MAX_EVENT_BYTES)
async def post_disconnect(request: HttpRequest, session: Session) -> MeetingStatus:
    """Finishes a meeting, as `meeting.finished` does."""
    return MeetingStatus(await _apply(request, session, inbound.MeetingFinished), "finished")


async def _apply(request: HttpRequest, session: Session, kind: type[inbound.MeetingChanged]) -> str:
    session.require("platform")
    given = await read_json(request, MeetingChange, inbound.MAX_EVENT_BYTES)
    event = kind(id=secrets.token_hex(16), **msgspec.structs.asdict(given))
    waiters, data = session.backend.waiters, msgspec.json.encode(event)
    with waiters.ticket(session.workspace, event.id) as ticket:
        origin = Origin(session.caller.user_id, waiter=ticket.id)
        await inbox.post(session.store.broker, session.workspace, data, origin)
        await waiters.result(ticket)
    return event.meeting_id
