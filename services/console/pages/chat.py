"""Direct chats: their messages, and the forms that ask, cancel and settle proposals."""

import asyncio
import hashlib
import secrets
from typing import NamedTuple

import msgspec
from litestar import get, post
from litestar.params import FromQuery
from msgspec import Struct

from services.console.api import Declined, segment, url
from services.console.pages.following import get_reply
from services.console.visit import Page, Text, Visit, read_form, see
from services.contracts.inbound import MessagePosted, ProposalResolved, RequestCancelled
from services.contracts.resources import AIRequest, Chat, Items, Level, Message

MESSAGES, CHATS = 40, 20  # on a page


class _Place(Struct, kw_only=True):
    chat: str = ""
    thread: str = ""

    @property
    def url(self) -> str:
        return url("/", chat=self.chat, thread=self.thread)


class _Draft(_Place):
    text: str = ""
    level: str = ""
    nonce: str = ""


class _Choice(_Place):
    request: Text
    proposal: str = ""
    applied: bool = False


class Turn(NamedTuple):
    """Either message may have been deleted, or be on another page."""

    question: Message | None
    reply: Message | None
    request: AIRequest | None


@get("/")
async def get_chat(
    visit: Visit,
    chat: FromQuery[str] = "",
    thread: FromQuery[str] = "",
    cursor: FromQuery[str] = "",
) -> Page:
    return await _page(visit, _Draft(chat=chat, thread=thread), cursor)


async def _page(
    visit: Visit, draft: _Draft, cursor: str = "", declined: Declined | None = None
) -> Page:
    api, older = visit.api, visit.request.query_params.get("chats")
    path, root, page = (
        f"/api/v1/conversations/{segment(draft.chat)}/messages",
        [],
        Items[Message]([], None),
    )
    chats, levels = await asyncio.gather(
        api.get(Items[Chat], "/api/v1/conversations", limit=CHATS, cursor=older),
        api.get(list[Level], "/levels"),
    )
    if draft.chat:
        which = {"threadId": draft.thread} if draft.thread else {"topLevel": "true"}
        page = await api.get(
            Items[Message], path, **which, order="newest", limit=MESSAGES, cursor=cursor
        )
        if draft.thread:
            root = (await api.get(Items[Message], path, messageId=draft.thread)).items
    messages = [*root, *reversed(page.items)]
    asked = [each.request_id for each in messages if each.request_id]
    found = (await api.get(Items[AIRequest], "/api/v1/requests", id=asked)).items if asked else []
    turns = _turns(messages, {request.id: request for request in found})
    return await visit.page(
        "chat",
        declined,
        draft=draft,
        nonce=secrets.token_hex(16),
        chats=chats,
        levels=levels,
        level=draft.level or (found[0].level if found else ""),
        turns=turns,
        earlier=page.next,
        is_own=all(each.user_id == visit.caller.user_id for each in messages),
        names=await api.names(each.user_id for each in messages),
    )


def _turns(messages: list[Message], requests: dict[str, AIRequest]) -> list[Turn]:
    turns: dict[object, Turn] = {}
    for number, message in enumerate(messages):
        key = message.request_id or number
        turn = turns.get(key) or Turn(None, None, requests.get(message.request_id or ""))
        is_reply = message.role == "assistant"
        turns[key] = turn._replace(reply=message) if is_reply else turn._replace(question=message)
    return list(turns.values())


@post("/chat/ask")
async def post_question(visit: Visit) -> Page:
    draft = await read_form(visit.request, _Draft)
    if not draft.text.strip():
        return see(draft.url)
    # A form that is sent twice asks once.
    own_id = hashlib.sha256(msgspec.json.encode((visit.caller, draft))).hexdigest()[:32]
    event = MessagePosted(
        id=f"console-{own_id}",
        user_id=visit.caller.user_id,
        conversation_id=draft.chat or f"console-{own_id}",
        kind="direct",
        text=draft.text,
        thread_id=draft.thread or None,
        level=draft.level or None,
    )
    try:
        await visit.api.post_event(event)
    except Declined as declined:
        return await _page(visit, draft, declined=declined)
    return see(_Place(chat=event.conversation_id, thread=draft.thread).url)


@post("/chat/cancel")
async def post_cancellation(visit: Visit) -> Page:
    form = await read_form(visit.request, _Choice)
    event = RequestCancelled(id=secrets.token_hex(16), request_id=form.request)
    await visit.api.call(object, "POST", "/events?wait=true", event)
    return see(form.url)


@post("/chat/proposal")
async def post_outcome(visit: Visit) -> Page:
    form = await read_form(visit.request, _Choice)
    await visit.api.post_event(
        ProposalResolved(
            id=secrets.token_hex(16),
            request_id=form.request,
            proposal_id=form.proposal,
            applied=form.applied,
        )
    )
    return see(f"{form.url}#reply-{segment(form.request)}")


ROUTES = (get_chat, post_question, post_cancellation, post_outcome, get_reply)
