"""Every request, with the outcome of each of its calls."""

from datetime import datetime

from msgspec.structs import replace

from domain.base import Address, Event, Recorded, Value
from domain.conversation import request as requests
from domain.conversation.events import Question, RequestAccepted
from domain.conversation.request import Request
from projections.database import Database
from projections.rows import Paging
from projections.table import Table


class RequestRow(Value, frozen=True):
    workspace: str
    position: int
    request: Request


def _keys(recorded: Recorded[Event]) -> list[str]:
    request_id = requests.request_id_of(recorded.event)
    return [request_id] if request_id else []


def _evolve(row: RequestRow | None, recorded: Recorded[Event]) -> RequestRow | None:
    event, (workspace, conversation_id) = recorded.event, recorded.address
    if row is None and isinstance(event, RequestAccepted):
        return RequestRow(workspace, recorded.position, requests.start(event))
    if row and row.request.question.conversation_id == conversation_id:
        return replace(row, request=requests.evolve(row.request, event))
    return row


REQUESTS = Table(
    "requests",
    RequestRow,
    _keys,
    _evolve,
    columns={
        "position": ("bigint", lambda row: row.position),
        "user_id": ('text COLLATE "C"', lambda row: row.request.question.user_id),
        "status": ("text", lambda row: row.request.status),
        "kind": ("text", lambda row: row.request.question.kind),
        "created_at": ("timestamptz", lambda row: row.request.created_at),
        "deadline": ("timestamptz", lambda row: row.request.question.deadline),
    },
    indexes=[
        "(workspace, position)",
        "(workspace, user_id, position)",
        "(workspace, kind, position)",
        "(workspace, created_at, position)",
        "(workspace, status, position) WHERE status <> 'done'",
        "(deadline) WHERE status = 'processing'",
    ],
)


async def overdue_requests(
    database: Database, before: datetime, limit: int
) -> list[tuple[str, Question]]:
    clauses = "WHERE status = 'processing' AND deadline < %(before)s LIMIT %(limit)s"
    rows = await REQUESTS.select(database, clauses, before=before, limit=limit)
    return [(row.workspace, row.request.question) for row in rows]


async def last_question(database: Database, user: Address) -> Question | None:
    filters = {"user_id =": user.key, "kind =": "chat"}
    page = await REQUESTS.page(database, user.workspace, filters, Paging(1, None))
    return page.items[0].request.question if page.items else None
