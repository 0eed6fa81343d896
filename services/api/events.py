"""POST /events."""

from contextlib import ExitStack
from typing import Annotated, Literal

import msgspec
from litestar import Response, post
from litestar.openapi import ResponseSpec
from litestar.params import QueryParameter

from domain.errors import Refusal
from services.api.errors import failed
from services.api.requests import present
from services.api.session import HttpRequest, Session, read_body
from services.api.waiters import Ticket
from services.contracts import inbound
from services.contracts.decoding import decode_json
from services.contracts.inbound import InboundEvent, RequestCancelled
from services.contracts.internal import Origin
from services.contracts.resources import Accepted, AIRequest, EventResult, EventResults
from services.store import inbox

MAX_BODY_BYTES = 8 * 1024 * 1024
MAX_EVENTS = 1000

Until = Literal["accepted", "ended"]

_JSON = msgspec.json.Decoder(msgspec.Raw)
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])


@post(
    "/events",
    status_code=202,
    request_max_body_size=MAX_BODY_BYTES,
    responses={
        202: ResponseSpec(Accepted, generate_examples=False, description="Stored."),
        200: ResponseSpec(
            AIRequest | EventResult | EventResults,  # type: ignore[arg-type]
            generate_examples=False,
            description="With `wait`: the request for a question, else a result for each event.",
        ),
    },
)
async def post_events(
    request: HttpRequest,
    session: Session,
    wait: Annotated[bool, QueryParameter(description="Answer once the events are applied")] = False,
    until: Annotated[Until, QueryParameter(description="With `wait`, for a question")] = "ended",
) -> Response[object]:
    """Takes one event, or an array of them in order. An array with a bad event stores none."""
    body = bytes(decode_json(_JSON, await read_body(request, MAX_BODY_BYTES)))
    is_array = body.startswith(b"[")
    events = _admit_all(session, body) if is_array else [(_admit(session, body), body)]
    await session.backend.inbox_limit.require_room(session.workspace)

    caller, waiters = session.caller, session.backend.waiters
    with ExitStack() as stack:
        tickets = []
        for event, data in events:
            if wait:
                awaited = event.request_id if isinstance(event, RequestCancelled) else event.id
                tickets.append(stack.enter_context(waiters.ticket(session.workspace, awaited)))
            waiter = tickets[-1].id if wait else None
            origin = Origin(caller.user_id, not caller.has("platform"), waiter)
            await inbox.post(session.store.broker, session.workspace, data, origin)
            if isinstance(event, inbound.MessagePosted) and event.asks:
                session.backend.posted_to.put((session.workspace, event.id), event.conversation_id)
        if not wait:
            return Response(Accepted(len(events)), status_code=202)
        results = [
            await _result(session, event, ticket, until)
            for (event, _), ticket in zip(events, tickets, strict=True)
        ]

    error = next((result.error for result in results if result.error), None)
    if is_array:
        answer = EventResults(results, error)
        return failed(error, answer) if error else Response(answer, status_code=200)
    return failed(error) if error else Response(results[0].request or results[0], status_code=200)


def _admit_all(session: Session, body: bytes) -> list[tuple[InboundEvent, bytes]]:
    parts = decode_json(_ARRAY, body)
    if len(parts) > MAX_EVENTS:
        raise Refusal("too_large", f"An array takes at most {MAX_EVENTS} events.")
    events = []
    for index, data in enumerate(map(bytes, parts)):
        try:
            events.append((_admit(session, data), data))
        except Refusal as refusal:
            raise Refusal(refusal.failure.code, f"Event [{index}]: {refusal}") from None
    return events


def _admit(session: Session, data: bytes) -> InboundEvent:
    me = session.caller.user_id
    match event := inbound.decode_event(data):
        case (
            inbound.MessagePosted(kind="direct")
            | inbound.PreferenceChanged()
            | inbound.MemoryCleared()
        ) if event.user_id == me:
            pass
        case (
            inbound.MessageEdited()
            | inbound.MessageDeleted()
            | RequestCancelled()
            | inbound.ProposalResolved()
        ):
            pass  # whose message or request it is, only the event router can tell
        case inbound.SettingsChanged():
            session.require("platform", "admin")
        case _:
            session.require("platform")
    return event


async def _result(
    session: Session, event: InboundEvent, ticket: Ticket, until: Until
) -> EventResult:
    try:
        if until == "accepted":
            await session.backend.waiters.applied(ticket)
            return EventResult(event.id, "applied")
        request = await session.backend.waiters.result(ticket)
    except Refusal as refusal:
        return EventResult(event.id, "failed", error=refusal.failure)
    shown = await present(session, request) if request else None
    if shown and shown.error and not isinstance(event, RequestCancelled):
        return EventResult(event.id, "failed", error=shown.error)
    return EventResult(event.id, "applied", shown)
