"""Reads what a summary is of, a page at a time, as it stood when the summary was asked for."""

from collections.abc import AsyncGenerator, AsyncIterator
from typing import NamedTuple

from domain.base import Address, Sealed
from domain.conversation.transcript import Message, MessageKey
from domain.summaries import Line
from projections.meetings import spoken_pages
from projections.messages import MESSAGES, list_messages, message_row_key
from projections.rows import Paging
from services.llm_router.context import Context
from services.store.commits import position_after

PAGE = 250

Order = tuple[int, int]


class _Said(NamedTuple):
    order: Order
    position: int
    user_id: str | None  # None is the assistant
    text: Sealed | None


async def lines_from(context: Context, first: Order) -> AsyncGenerator[Line]:
    """Without what has been deleted or erased."""
    store, end = context.store, position_after(context.question.seen.conversation)
    if not context.work.request.parts:
        await store.database.reach({"LOG": context.head.sequence})
    async for page in (_spoken if context.question.meeting_id else _written)(context, first):
        names = await store.names(context.workspace, filter(None, [each.user_id for each in page]))
        for order, position, user_id, sealed in page:
            is_wanted = order >= first and position < end
            if is_wanted and sealed and (text := await store.keyring.open(sealed)).strip():
                yield Line(order, user_id and names[user_id], text, sealed)


async def _spoken(context: Context, first: Order) -> AsyncIterator[list[_Said]]:
    meeting = Address(context.workspace, context.question.meeting_id or "")
    async for page in spoken_pages(context.store.database, meeting, first):
        yield [_Said(each.order, each.position, each.user_id, each.text) for each in page]


async def _written(context: Context, first: Order) -> AsyncIterator[list[_Said]]:
    """A thread's root and the reply to it come before the rest, whenever they were written."""
    database, workspace, question = context.store.database, context.workspace, context.question
    if (root := question.root_turn_id) and first[0] == 0:
        for key in (MessageKey(root, "user"), MessageKey(root, "assistant")):
            row_key = message_row_key(question.conversation_id, key)
            message = await MESSAGES.get(database, workspace, row_key)
            if message and message.thread_id != question.thread_id:
                yield [_said(0, message)]
    cursor: int | None = first[1] - 1 if first[0] else 0
    while cursor is not None:
        place = question.conversation_id, question.thread_id
        page = await list_messages(database, workspace, *place, Paging(PAGE, cursor))
        yield [_said(1, message) for message in page.items]
        cursor = page.next


def _said(rank: int, message: Message) -> _Said:
    user_id = message.user_id if message.role == "user" else None
    return _Said((rank, message.position), message.position, user_id, message.text)
