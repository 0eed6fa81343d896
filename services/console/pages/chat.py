"""Direct chats: their messages, and the forms that ask, cancel and settle proposals."""

import asyncio
import hashlib
import secrets
from collections import defaultdict
from typing import NamedTuple

import msgspec
from litestar import get, post
from litestar.params import FromQuery
from msgspec import Struct

from domain.errors import Refusal
from services.console.api import Api, Declined, segment, url
from services.console.pages.following import get_reply
from services.console.pages.refunds import refunds_of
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
    """Either message may have been deleted."""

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
    chats, levels, page = await asyncio.gather(
        api.get(Items[Chat], "/api/v1/conversations", limit=CHATS, cursor=older),
        api.get(list[Level], "/levels"),
        _messages(api, draft, cursor),
    )
    turns = await _turns(api, draft, page.items)
    used_levels = [turn.request.level for turn in turns if turn.request]
    return await visit.page(
        "chat",
        declined,
        draft=draft,
        nonce=secrets.token_hex(16),
        chats=chats,
        levels=levels,
        level=draft.level or next(reversed(used_levels), ""),
        turns=turns,
        refunds=await refunds_of(api, [turn.request for turn in turns if turn.request]),
        earlier=page.next,
        is_own=all(each.user_id == visit.caller.user_id for each in page.items),
        names=await api.names(each.user_id for each in page.items),
    )


async def _read(api: Api, place: _Place, **query: object) -> Items[Message]:
    path = f"/api/v1/conversations/{segment(place.chat)}/messages"
    return await api.get(Items[Message], path, **query)


async def _messages(api: Api, place: _Place, cursor: str) -> Items[Message]:
    """The latest, oldest first, after a thread's root."""
    if not place.chat:
        return Items([], None)
    which = {"threadId": place.thread} if place.thread else {"topLevel": "true"}
    page = await _read(api, place, **which, order="newest", limit=MESSAGES, cursor=cursor)
    root = (await _read(api, place, messageId=place.thread)).items if place.thread else []
    if place.thread and not (root or page.items):
        raise Refusal("not_found", "There is no such thread.")
    return Items([*root, *reversed(page.items)], page.next)


async def _turns(api: Api, place: _Place, messages: list[Message]) -> list[Turn]:
    asked = [each.request_id for each in messages if each.request_id]
    found = (await api.get(Items[AIRequest], "/api/v1/requests", id=asked)).items if asked else []
    requests, grouped = {each.id: each for each in found}, defaultdict(list)
    for number, message in enumerate(messages):
        grouped[message.request_id or number].append(message)
    turns = []
    for said in grouped.values():
        request = requests.get(said[0].request_id or "")
        # The other half may be on another page, or have come since the messages were read.
        if request and request.status == "done" and len(said) == 1:
            said = (await _read(api, place, messageId=request.message_id)).items
        by_role = {each.role: each for each in said}
        turns.append(Turn(by_role.get("user"), by_role.get("assistant"), request))
    return turns


@get("/chat/ask")
async def get_question() -> Page:
    """Where a refused question leaves the address bar."""
    return see("/")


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


ROUTES = (get_chat, get_question, post_question, post_cancellation, post_outcome, get_reply)
