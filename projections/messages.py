"""The messages of every conversation."""

from typing import get_args

import msgspec

from domain.base import Address, Event, Recorded
from domain.claims import message_key
from domain.conversation import transcript
from domain.conversation.events import Role
from domain.conversation.transcript import Message, MessageKey
from projections.claims import CLAIMS
from projections.database import Database
from projections.rows import Page, Paging, escape
from projections.table import Table


def message_row_key(conversation_id: str, key: MessageKey) -> str:
    return msgspec.json.encode((conversation_id, *key)).decode()


def thread_key(conversation_id: str, thread_id: str | None) -> str:
    # One column, so that each query has just one index to choose, whatever the statistics say.
    return msgspec.json.encode((conversation_id, thread_id)).decode()


def _keys(recorded: Recorded[Event]) -> list[str]:
    key = transcript.key_of(recorded.event)
    return [message_row_key(recorded.address.key, key)] if key else []


MESSAGES = Table(
    "messages",
    Message,
    _keys,
    transcript.evolve,
    columns={
        "conversation_id": ('text COLLATE "C"', lambda message: message.conversation_id),
        "thread": ('text COLLATE "C"', lambda m: thread_key(m.conversation_id, m.thread_id)),
        "position": ("bigint", lambda message: message.position),
        "turn_at": ("timestamptz", lambda message: message.turn_at),
        "revised_position": ("bigint", lambda message: message.revised_position),
        "has_files": ("boolean", lambda message: bool(message.text and message.attachments)),
        "has_about": ("boolean", lambda message: bool(message.text and message.has_about)),
        "remembered_of": ('text COLLATE "C"', lambda m: m.user_id if m.is_remembered else None),
        "key_id": ('text COLLATE "C"', lambda m: str(m.text.keys[0]) if m.text else None),
        "is_reply": ("boolean", lambda message: message.role == "assistant"),
        "size": ("integer", lambda message: len(message.text.data) if message.text else 0),
    },
    indexes=[
        "(workspace, conversation_id, position)",
        "(workspace, conversation_id, position) WHERE has_files",
        "(workspace, thread, position) WHERE has_about",
        "(workspace, remembered_of, position) WHERE remembered_of IS NOT NULL",
        "(workspace, remembered_of) WHERE remembered_of IS NOT NULL AND size = 0",
        "(workspace, thread, turn_at, position)",
        "(workspace, conversation_id, revised_position) WHERE revised_position IS NOT NULL",
    ],
)


async def list_messages(
    database: Database,
    workspace: str,
    conversation_id: str,
    thread_id: str | None,
    paging: Paging,
    *,
    newest_first: bool = False,
    top_level: bool = False,
) -> Page[Message]:
    column, value = _scope(conversation_id, thread_id)
    filters = {"size >": 0, f"{column} =": value}
    if top_level:  # as an expression, which leaves the conversation's index the only choice
        filters["thread || '' ="] = thread_key(conversation_id, None)
    return await MESSAGES.page(database, workspace, filters, paging, newest_first=newest_first)


async def first_messages(
    database: Database, workspace: str, conversation_ids: list[str]
) -> dict[str, Message]:
    sql = f"""SELECT body FROM unnest(%(ids)s::text[]) AS id, LATERAL (
        SELECT body FROM {database.schema}.messages
        WHERE workspace = %(workspace)s AND conversation_id = id AND size > 0
        AND position IS NOT NULL ORDER BY position LIMIT 1) AS first"""
    found = await database.fetch(sql, {"workspace": workspace, "ids": escape(conversation_ids)})
    return {each.conversation_id: each for each in (MESSAGES.decode(body) for (body,) in found)}


async def turn_of(
    database: Database, workspace: str, conversation_id: str, message_id: str
) -> list[Message]:
    """A user's message and the reply to it, by the platform's id for either."""
    claim = await CLAIMS.get(database, workspace, message_key(conversation_id, message_id))
    if not (claim and claim.message):
        return []
    keys = [MessageKey(claim.message.turn_id, role) for role in get_args(Role)]
    found = [
        await MESSAGES.get(database, workspace, message_row_key(conversation_id, k)) for k in keys
    ]
    return [message for message in found if message]


async def thread_sizes(
    database: Database, workspace: str, conversation_id: str, root_ids: list[str]
) -> dict[str, int]:
    sql = f"""SELECT (SELECT count(*) FROM {database.schema}.messages
            WHERE workspace = %(workspace)s AND thread = name AND size > 0)
        FROM unnest(%(threads)s::text[]) WITH ORDINALITY AS given (name, place) ORDER BY place"""
    threads = escape([thread_key(conversation_id, each) for each in root_ids])
    found = await database.fetch(sql, {"workspace": workspace, "threads": threads})
    return {root_id: size for root_id, (size,) in zip(root_ids, found, strict=True)}


async def written_bytes(
    database: Database, workspace: str, conversation_id: str, thread_id: str | None
) -> int:
    column, value = _scope(conversation_id, thread_id)
    sql = f"""SELECT coalesce(sum(size), 0) FROM {database.schema}.messages
        WHERE workspace = %(workspace)s AND {column} = %(value)s"""
    return int((await database.fetch(sql, {"workspace": workspace, "value": escape(value)}))[0][0])


def _scope(conversation_id: str, thread_id: str | None) -> tuple[str, str]:
    if thread_id:
        return "thread", thread_key(conversation_id, thread_id)
    return "conversation_id", conversation_id


_REMEMBERED = "WHERE workspace = %(workspace)s AND remembered_of = %(key)s"


async def remembered_messages(
    database: Database, user: Address, after: int, through: int | None, limit: int
) -> list[Message]:
    """A user's questions and the replies to them, deleted or not, between two positions."""
    filters = {"remembered_of =": user.key, "position <=": through}
    paging = Paging(limit, after)
    return (
        await MESSAGES.page(database, user.workspace, filters, paging, newest_first=False)
    ).items


async def messages_at(database: Database, user: Address, positions: list[int]) -> list[Message]:
    where = f"{_REMEMBERED} AND position = ANY(%(positions)s)"
    return await MESSAGES.select(database, where, **user._asdict(), positions=positions)


async def deleted_positions(database: Database, user: Address) -> set[int]:
    sql = f"""SELECT position FROM {database.schema}.messages
        {_REMEMBERED} AND size = 0 AND NOT is_reply"""
    found = await database.fetch(sql, {"workspace": user.workspace, "key": escape(user.key)})
    return {position for (position,) in found}
