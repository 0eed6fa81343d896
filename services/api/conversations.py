"""The routes of direct chats and of messages."""

from typing import Annotated
from urllib.parse import unquote

from litestar import get
from litestar.params import FromPath, QueryParameter

from domain.base import Address
from domain.conversation import transcript
from domain.conversation.work import Proposal
from domain.dialogue.materials import Attachment
from domain.errors import Refusal
from projections.chats import CHATS
from projections.messages import first_messages, list_messages, thread_sizes, turn_of
from projections.rows import Page, Paging
from services.api.session import Cursor, Limit, Order, Session, items, paging
from services.contracts.resources import Chat, Items, Message, excerpt


@get("/api/v1/conversations")
async def list_chats(session: Session, limit: Limit = 50, cursor: Cursor = None) -> Items[Chat]:
    """The caller's own direct chats, the last written to first."""
    database, own = await session.store.current_projections(), {"user_id =": session.caller.user_id}
    page = await CHATS.page(database, session.workspace, own, paging(limit, cursor))
    ids, keyring = [row.conversation_id for row in page.items], session.store.keyring
    firsts, chats = await first_messages(database, session.workspace, ids), []
    for row in page.items:
        title = firsts.get(row.conversation_id)
        if title and not await keyring.can_open(title.text):  # it went with an erasure
            place = session.workspace, row.conversation_id, None
            last = await list_messages(database, *place, Paging(1, None), newest_first=True)
            title = next(iter(last.items), None)
        if title and await keyring.can_open(title.text):
            chats.append(Chat(row.conversation_id, excerpt(await keyring.open(title.text)), row.at))
    return items(chats, page.next)


@get("/api/v1/conversations/{id:str}/messages")
async def get_messages(
    session: Session,
    id: FromPath[str],
    thread_id: Annotated[str | None, QueryParameter(name="threadId")] = None,
    top_level: Annotated[bool, QueryParameter(name="topLevel")] = False,
    message_id: Annotated[
        str | None, QueryParameter(name="messageId", description="With its question or its reply")
    ] = None,
    order: Order = "oldest",
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Items[Message]:
    """Messages and replies as edits and deletions left them."""
    if sum(map(bool, (thread_id, top_level, message_id))) > 1:
        raise Refusal("invalid_request", "Give only one of `threadId`, `topLevel` and `messageId`.")
    store, address = session.store, Address(session.workspace, unquote(id))
    conversation = (await store.conversations.latest(address)).state
    if not conversation.kind or not (
        conversation.owner_id == session.caller.user_id or session.caller.has("platform")
    ):
        raise Refusal("not_found", "There is no such conversation.")
    database, is_reversed = await store.current_projections(), order == "newest"
    if message_id:
        turn = await turn_of(database, *address, message_id)
        page = Page(turn[::-1] if is_reversed else turn, None)
    else:
        page = await list_messages(
            database,
            *address,
            thread_id,
            paging(limit, cursor),
            newest_first=is_reversed,
            top_level=top_level,
        )
    readable = [each for each in page.items if await store.keyring.can_open(each.text)]
    roots = [each.message_id for each in readable if each.message_id and not each.thread_id]
    sizes = await thread_sizes(database, *address, roots)
    shown = [await _present(session, m, sizes.get(m.message_id or "", 0)) for m in readable]
    return items(shown, page.next)


async def _present(session: Session, message: transcript.Message, thread_size: int) -> Message:
    keyring = session.store.keyring
    proposals = await keyring.open_all(message.proposals, Proposal)
    return Message(
        message_id=message.message_id,
        request_id=message.request_id,
        thread_id=message.thread_id,
        thread_size=thread_size,
        role=message.role,
        user_id=message.user_id,
        text=await keyring.open(message.text),
        at=message.at,
        edited_at=message.edited_at,
        attachments=await keyring.open_all(message.attachments, Attachment),
        proposals=[each | {"applied": message.applied.get(each["id"])} for each in proposals],
    )
