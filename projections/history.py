"""The queries by which a question finds the messages before it."""

from datetime import datetime

from domain.conversation.events import Question
from domain.conversation.steps import ThreadCompacted
from domain.conversation.transcript import Day, Message, MessageKey
from domain.dialogue.turns import MESSAGE_OVERHEAD_TOKENS
from domain.ledger.usage import MOST_BYTES_PER_TOKEN
from projections.database import Database
from projections.messages import MESSAGES, message_row_key, thread_key
from projections.rows import escape
from projections.summaries import SUMMARIES

MESSAGES_WITH_FILES = 100  # how far back a conversation's attachments are looked for

# The sub-selects hide the values from the planner, which would take a large channel's day for
# a large scan, and start parallel workers for a handful of rows.
_IN_THREAD = """thread = (SELECT %(thread)s::text)
    AND turn_at >= (SELECT %(since)s::timestamptz) AND turn_at < (SELECT %(until)s::timestamptz)"""
_IN_VIEW = f"workspace = %(workspace)s AND (key = ANY(%(root)s) OR {_IN_THREAD})"


def _view(workspace: str, question: Question, day: Day, tokens: int = 0) -> dict[str, object]:
    root = question.root_turn_id
    keys = (MessageKey(root, "user"), MessageKey(root, "assistant")) if root else ()
    return {
        "workspace": workspace,
        "conversation": question.conversation_id,
        "thread": thread_key(question.conversation_id, question.thread_id),
        "since": "-infinity" if question.thread_id else day.start,
        "until": "infinity" if question.thread_id else day.end,
        "own": message_row_key(question.conversation_id, MessageKey(question.message_id, "user")),
        "root": [message_row_key(question.conversation_id, key) for key in keys],
        "count": tokens // MESSAGE_OVERHEAD_TOKENS + 2,
        "bytes": tokens * MOST_BYTES_PER_TOKEN,  # so it cuts no history that would have fitted
    }


def _leading(database: Database, where: str, order: str) -> str:
    """SQL for the first messages in an order, as many as `count` and `bytes` allow."""
    # As a sub-select it is a probe for each row, and leaves the plan as it is.
    erased = f"""SELECT true FROM {database.schema}.erasures
        WHERE workspace = %(workspace)s AND erasures.key = key_id"""
    return f"""
        SELECT body FROM (
            SELECT body, sum(size) OVER (ORDER BY {order}) - size AS bytes_before
            FROM {database.schema}.messages WHERE size > 0 AND {where} AND ({erased}) IS NULL
            ORDER BY {order} LIMIT %(count)s
        ) AS first WHERE bytes_before <= %(bytes)s"""


async def _bodies(database: Database, sql: str, params: dict[str, object]) -> list[str]:
    rows = await database.fetch(sql, {name: escape(value) for name, value in params.items()})
    return [body for (body,) in rows]


async def newest(
    database: Database, workspace: str, question: Question, day: Day, tokens: int
) -> tuple[list[Message], int]:
    """The messages that a question may see, and the log's sequence that they reflect.

    These are the newest of its thread, more than can fit in `tokens`, with the thread's root
    and the last message to say what it is about.
    """
    by_key = f"FROM {database.schema}.messages WHERE workspace = %(workspace)s AND key ="
    earlier = f"""workspace = %(workspace)s AND {_IN_THREAD}
        AND (is_reply OR position < ALL (SELECT position {by_key} %(own)s))"""
    about = f"""UNION ALL (SELECT body FROM {database.schema}.messages
        WHERE has_about AND {earlier} ORDER BY position DESC LIMIT 1)"""
    bodies = await _bodies(
        database,
        f"""SELECT sequence::text FROM {database.schema}.positions WHERE stream = 'LOG'
            UNION ALL SELECT body {by_key} ANY(%(root)s::text[] || %(own)s::text)
            UNION ALL {_leading(database, earlier, "turn_at DESC, position DESC")}
            {about if question.thread_id else ""}""",
        _view(workspace, question, day, tokens),
    )
    sequence = next(int(body) for body in bodies if body.isdigit())
    return [MESSAGES.decode(body) for body in bodies if not body.isdigit()], sequence


async def oldest(
    database: Database, workspace: str, question: Question, day: Day, tokens: int, within: range
) -> list[Message]:
    """The first messages in a question's view whose positions are `within` a range."""
    where = f"{_IN_VIEW} AND position >= %(first)s AND position < %(stop)s"
    params = _view(workspace, question, day, tokens) | {"first": within.start, "stop": within.stop}
    bodies = await _bodies(database, _leading(database, where, "position"), params)
    return sorted(map(MESSAGES.decode, bodies), key=lambda message: message.position)


async def summaries_in_force(
    database: Database, workspace: str, question: Question, day: Day, scope: str, skip: int
) -> list[ThreadCompacted]:
    """Some of those whose messages have not been revised since, the furthest-reaching first."""
    sql = f"""
        WITH summary AS (
            SELECT * FROM {database.schema}.summaries
            WHERE workspace = %(workspace)s AND scope = %(scope)s),
        revised AS MATERIALIZED (
            SELECT * FROM {database.schema}.messages
            WHERE workspace = %(workspace)s AND conversation_id = %(conversation)s
            AND revised_position >= (SELECT min(read_at_position) FROM summary))
        SELECT body FROM summary WHERE NOT EXISTS (
            SELECT FROM revised WHERE {_IN_VIEW}
            AND position <= through_position AND revised_position >= read_at_position)
        ORDER BY through_position DESC, key OFFSET {skip} LIMIT {skip + 1}"""
    bodies = await _bodies(database, sql, _view(workspace, question, day) | {"scope": scope})
    return [SUMMARIES.decode(body).compacted for body in bodies]


async def with_files(database: Database, workspace: str, conversation_id: str) -> list[Message]:
    clauses = f"""WHERE workspace = %(workspace)s AND conversation_id = %(id)s AND has_files
        ORDER BY position DESC LIMIT {MESSAGES_WITH_FILES}"""
    return await MESSAGES.select(database, clauses, workspace=workspace, id=conversation_id)


async def older(
    database: Database,
    workspace: str,
    conversation_id: str,
    thread_id: str | None,
    *,
    position: int,
    time: datetime | None,
    count: int,
    size: int,
) -> list[Message]:
    """Messages before a position and a time, newest first: a thread's, or else everyone's."""
    scope = "thread" if thread_id else "conversation_id"
    where = f"""workspace = %(workspace)s AND {scope} = %(scope)s
        AND position < %(position)s AND turn_at < %(time)s::timestamptz"""
    params = {
        "workspace": workspace,
        "scope": thread_key(conversation_id, thread_id) if thread_id else conversation_id,
        "position": position,
        "time": time or "infinity",
        "count": count,
        "bytes": size,
    }
    bodies = await _bodies(database, _leading(database, where, "position DESC"), params)
    return sorted(map(MESSAGES.decode, bodies), key=lambda message: -message.position)
