"""The routes of AIRequests."""

from collections.abc import Iterator
from typing import Literal
from urllib.parse import unquote

from litestar import get
from litestar.params import FromPath, FromQuery

from domain.base import Event
from domain.conversation.events import CallAnswered, CallFailed, RequestCompleted, RequestFailed
from domain.conversation.request import Request, Status
from domain.errors import Refusal
from domain.ledger.events import Charged
from projections.calls import CallRow, calls_of
from projections.requests import REQUESTS
from services.api.session import (
    OVERSEERS,
    Cursor,
    From,
    Limit,
    Session,
    To,
    UserFilter,
    items,
    paging,
    time_filters,
)
from services.contracts.resources import AIRequest, Items, Reply, Step


@get("/api/v1/requests")
async def list_requests(
    session: Session,
    user_id: UserFilter = None,
    status: FromQuery[Status | None] = None,
    kind: FromQuery[Literal["chat"] | None] = None,
    start: From = None,
    end: To = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Items[AIRequest]:
    """Requests, newest first."""
    filters = {"user_id =": session.user_filter(user_id), "status =": status, "kind =": kind}
    page = await REQUESTS.page(
        await session.store.current_projections(),
        session.workspace,
        filters | time_filters("created_at", start, end),
        paging(limit, cursor),
    )
    return items([await present(session, row.request) for row in page.items], page.next)


@get("/api/v1/requests/{id:str}")
async def get_request(session: Session, id: FromPath[str]) -> AIRequest:
    """A request, by the id of the event that asked."""
    return await present(session, await _visible(session, unquote(id)))


@get("/api/v1/requests/{id:str}/events")
async def get_timeline(session: Session, id: FromPath[str]) -> Items[Step]:
    """All that happened to a request, oldest first."""
    request = await _visible(session, unquote(id))
    calls = await calls_of(session.store.database, session.workspace, request.question.request_id)
    return items(list(_timeline(request, calls)), None)


async def _visible(session: Session, request_id: str) -> Request:
    database = await session.store.current_projections()
    row, caller = await REQUESTS.get(database, session.workspace, request_id), session.caller
    if row and (row.request.question.user_id == caller.user_id or caller.has(*OVERSEERS)):
        return row.request
    raise Refusal("not_found", "There is no such request.")


async def present(session: Session, request: Request) -> AIRequest:
    question, ending, answers = request.question, request.ending, request.answers
    reply = None
    if isinstance(ending, RequestCompleted) and session.may_read_text_of(question.user_id):
        reply = Reply(await session.store.keyring.open(session.workspace, ending.reply))
    return AIRequest(
        id=question.request_id,
        kind=request.kind,
        user_id=question.user_id,
        conversation_id=question.conversation_id,
        thread_id=question.thread_id,
        status=request.status,
        level=question.level,
        provider_id=question.provider_id,
        model=question.model,
        prompt_tokens=sum(answer.usage.prompt_tokens for answer in answers),
        completion_tokens=sum(answer.usage.completion_tokens for answer in answers),
        billed_tokens=sum(answer.billed_tokens for answer in answers),
        reply=reply,
        error=ending.error if isinstance(ending, RequestFailed) else None,
        created_at=request.created_at,
        finished_at=ending.at if ending else None,
    )


def _timeline(request: Request, calls: list[CallRow]) -> Iterator[Step]:
    """In the order of cause and effect, which the clocks of two replicas need not agree with."""
    yield Step("request.accepted", request.created_at)
    for call in sorted(calls, key=lambda call: call.hold.at):
        call_id = call.hold.call.id
        yield Step(_name(call.hold), call.hold.at, call_id, call.hold.tokens)
        for event in filter(None, (request.outcome_of(call_id), call.closing)):
            step = Step(_name(event), event.at, call_id)
            if isinstance(event, CallAnswered | Charged):
                step.tokens = event.billed_tokens
            if isinstance(event, CallFailed):
                step.error, step.retry_at = event.error, event.retry_at
            yield step
    if ending := request.ending:
        error = ending.error if isinstance(ending, RequestFailed) else None
        yield Step(_name(ending), ending.at, error=error)


def _name(event: Event) -> str:
    return str(event.__struct_config__.tag)
