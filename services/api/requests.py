"""The routes of AIRequests."""

from typing import Annotated
from urllib.parse import unquote

from litestar import get
from litestar.params import FromPath, FromQuery, QueryParameter

from domain.conversation.events import RequestKind
from domain.conversation.request import Request, Status
from domain.conversation.steps import CallAnswered, RequestCompleted, RequestFailed
from domain.conversation.work import Proposal
from domain.errors import Refusal
from projections.requests import REQUESTS
from services.api.session import (
    Cursor,
    From,
    Limit,
    Session,
    To,
    UserFilter,
    items,
    paging,
    period,
)
from services.contracts.resources import MOST_NAMED, AIRequest, Items, Links, Reply
from services.contracts.tokens import OVERSEERS


@get("/api/v1/requests")
async def list_requests(
    session: Session,
    ids: Annotated[list[str] | None, QueryParameter(name="id", max_items=MOST_NAMED)] = None,
    user_id: UserFilter = None,
    status: FromQuery[Status | None] = None,
    kind: FromQuery[RequestKind | None] = None,
    start: From = None,
    end: To = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Items[AIRequest]:
    """Requests, newest first."""
    filters = {"user_id =": session.user_filter(user_id), "status =": status, "kind =": kind}
    since, until = period(start, end)
    page = await REQUESTS.page(
        await session.store.current_projections(),
        session.workspace,
        filters | {"key = ANY": ids or None, "created_at >=": since, "created_at <": until},
        paging(limit, cursor),
        by="created_at" if since or until else None,
    )
    return items([await present(session, row.request) for row in page.items], page.next)


@get("/api/v1/requests/{id:str}")
async def get_request(session: Session, id: FromPath[str]) -> AIRequest:
    """A request, by the id of the event that asked."""
    return await present(session, await visible_request(session, unquote(id)))


async def visible_request(session: Session, request_id: str) -> Request:
    row = await REQUESTS.get(
        await session.store.current_projections(), session.workspace, request_id
    )
    return if_visible(session, row.request if row else None)


def if_visible(session: Session, request: Request | None) -> Request:
    caller = session.caller
    if request and (request.question.user_id == caller.user_id or caller.has(*OVERSEERS)):
        return request
    raise Refusal("not_found", "There is no such request.")


async def present(session: Session, request: Request) -> AIRequest:
    question, ending, answers = request.question, request.ending, request.all(CallAnswered)
    reply, keyring = None, session.store.keyring
    if (
        isinstance(ending, RequestCompleted)
        and question.kind != "memory"  # its findings are yet to be checked
        and session.may_read_text_of(question.user_id)
        and await keyring.can_open(ending.reply)
    ):
        proposals = await keyring.open_all(ending.proposals, Proposal)
        reply = Reply(await keyring.open(ending.reply), proposals, ending.is_cut_off)
    return AIRequest(
        id=question.request_id,
        kind=question.kind,
        user_id=question.user_id,
        conversation_id=question.shown_conversation_id,
        thread_id=question.thread_id,
        message_id=question.message_id if question.kind == "chat" else None,
        meeting_id=question.meeting_id,
        status=request.status,
        level=question.level,
        provider_id=request.last_model.provider_id,
        model=request.last_model.name,
        prompt_tokens=sum(answer.usage.prompt_tokens for answer in answers),
        completion_tokens=sum(answer.usage.completion_tokens for answer in answers),
        billed_tokens=sum(answer.billed_tokens for answer in answers),
        reply=reply,
        error=ending.error if isinstance(ending, RequestFailed) else None,
        created_at=request.created_at,
        finished_at=ending.at if ending else None,
        links=Links.of(question.request_id),
    )
