"""A request's timeline: its steps in the log, among the ledger's entries for its calls."""

from collections.abc import Iterator
from typing import Annotated
from urllib.parse import unquote

import msgspec
from litestar import get
from litestar.params import FromPath, QueryParameter

from domain.base import Address, Event, Sealed
from domain.conversation import steps
from domain.conversation.request import Request
from domain.dialogue.turns import ToolCall
from domain.ledger.events import Charged, HoldOpened, HoldReleased, LedgerEvent, Refunded
from projections.charges import entries_of
from services.api.requests import visible_request
from services.api.session import Cursor, Session, items
from services.contracts.resources import Items, Step

Steps = Annotated[int | None, QueryParameter(ge=1, description="By default, all")]


@get("/api/v1/requests/{id:str}/events")
async def get_timeline(
    session: Session, id: FromPath[str], limit: Steps = None, cursor: Cursor = None
) -> Items[Step]:
    """All that happened to a request, oldest first."""
    request = await visible_request(session, unquote(id))
    database, request_id = session.store.database, request.question.request_id
    entries = await entries_of(database, session.workspace, request_id)
    texts = await _texts(session, request)
    timeline = [Step("request.accepted", request.created_at)]
    timeline += [_step(event, request, texts) for event in _in_order(request, entries)]
    if request.cancelled_at:
        earlier = [at for at, step in enumerate(timeline) if step.at <= request.cancelled_at]
        place = max(earlier, default=0) + 1
        timeline.insert(place, Step("request.cancel_requested", request.cancelled_at))
    if request.ending:
        timeline.append(_step(request.ending, request, texts))
    timeline += [_step(each, request, texts) for each in entries if isinstance(each, Refunded)]
    start = int(cursor or 0)
    end = start + (limit or len(timeline))
    return items(timeline[start:end], end if end < len(timeline) else None)


async def _texts(session: Session, request: Request) -> dict[Sealed, str]:
    """Of its tool calls. In a channel, a result may hold what only the platform may read."""
    store, question = session.store, request.question
    if not (request.all(steps.ToolCalled) and session.may_read_text_of(question.user_id)):
        return {}
    head = await store.conversations.at_least(
        Address(session.workspace, question.conversation_id), 1
    )
    if head.state.kind != "direct" and not session.caller.has("platform"):
        return {}
    sealed = [each.tool_call for each in request.all(steps.ToolCalled)]
    sealed += [each.result for each in request.all(steps.ToolAnswered)]
    return {each: text for each in sealed if (text := await store.keyring.open(each))}


def _in_order(request: Request, entries: list[LedgerEvent]) -> Iterator[Event]:
    """Of cause and effect, which the clocks of two replicas need not agree with."""
    unplaced = {each.call.id: each for each in entries if isinstance(each, HoldOpened)}
    closings = {each.id: each for each in entries if isinstance(each, Charged | HoldReleased)}
    for step in request.steps:
        if isinstance(step, steps.Outcome) and (hold := unplaced.pop(step.call_id, None)):
            yield from filter(None, (hold, step, closings.get(step.call_id)))
        else:
            yield step
    for call_id, hold in unplaced.items():
        yield from filter(None, (hold, closings.get(call_id)))


def _step(event: Event, request: Request, texts: dict[Sealed, str]) -> Step:
    step = Step(str(event.__struct_config__.tag), event.at)
    match event:
        case HoldOpened(call=call):
            step.call_id, step.tokens = call.id, event.tokens
            step.provider_id, step.reason = call.provider_id, call.reason
        case steps.CallAnswered():
            step.call_id, step.tokens = event.call_id, event.billed_tokens
        case steps.CallFailed():
            step.call_id, step.error, step.retry_at = event.call_id, event.error, event.retry_at
        case steps.AnswerUnreadable():
            step.retry_at = event.retry_at
        case steps.CallAbandoned():
            step.call_id = event.call_id
        case Charged():
            step.call_id, step.tokens = event.id, event.billed_tokens
        case Refunded(charge=charge):
            step.call_id, step.tokens = charge.id, charge.billed_tokens
        case HoldReleased():
            step.call_id = event.id
        case steps.ToolCalled():
            step.call_id, step.tool_call_id, step.tool = (
                event.call_id,
                event.tool_call_id,
                event.tool,
            )
            if text := texts.get(event.tool_call):
                step.arguments = msgspec.json.decode(text, type=ToolCall).arguments
        case steps.ToolNoted():
            step.tool_call_id = event.tool_call_id
        case steps.ToolAnswered():
            tools = {each.tool_call_id: each.tool for each in request.all(steps.ToolCalled)}
            step.tool_call_id, step.tool = event.tool_call_id, tools[event.tool_call_id]
            step.ok, step.result = event.ok, texts.get(event.result)
        case steps.DocumentCreated():
            step.document_id = event.document_id
        case steps.RequestFailed():
            step.error = event.error
    return step
