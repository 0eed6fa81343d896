"""Every call as the ledger knows it: its hold, and the charge or release that closed it."""

from datetime import datetime

from msgspec.structs import replace

from domain.base import Event, Recorded, Value
from domain.ledger.events import Call, Charged, HoldOpened, HoldReleased
from projections.database import Database
from projections.table import Page, Paging, Table


class CallRow(Value, frozen=True):
    workspace: str
    hold: HoldOpened
    closing: Charged | HoldReleased | None = None
    charge_position: int | None = None


def _keys(recorded: Recorded[Event]) -> list[str]:
    match event := recorded.event:
        case HoldOpened():
            return [event.call.id]
        case Charged() | HoldReleased():
            return [event.id]
    return []


def _evolve(row: CallRow | None, recorded: Recorded[Event]) -> CallRow | None:
    match event := recorded.event:
        case HoldOpened():
            return CallRow(recorded.address.workspace, event)
        case Charged() if row:
            return replace(row, closing=event, charge_position=recorded.position)
        case HoldReleased() if row:
            return replace(row, closing=event)
    return row


CALLS = Table(
    "calls",
    CallRow,
    _keys,
    _evolve,
    columns={
        "position": ("bigint", lambda row: row.charge_position),
        "request_id": ('text COLLATE "C"', lambda row: row.hold.call.request_id),
        "user_id": ('text COLLATE "C"', lambda row: row.hold.call.user_id),
        "closed_at": ("timestamptz", lambda row: row.closing and row.closing.at),
        "expires_at": ("timestamptz", lambda row: row.hold.call.expires_at),
    },
    indexes=[
        "(workspace, position) WHERE position IS NOT NULL",
        "(workspace, user_id, position) WHERE position IS NOT NULL",
        "(workspace, request_id)",
        "(expires_at) WHERE closed_at IS NULL",
    ],
)


async def list_charges(
    database: Database, workspace: str, filters: dict[str, object], paging: Paging
) -> Page[Charged]:
    page = await CALLS.page(database, workspace, filters, paging)
    return Page([row.closing for row in page.items if isinstance(row.closing, Charged)], page.next)


async def calls_of(database: Database, workspace: str, request_id: str) -> list[CallRow]:
    where = "WHERE workspace = %(workspace)s AND request_id = %(request_id)s"
    return await CALLS.select(database, where, workspace=workspace, request_id=request_id)


async def expired_calls(database: Database, before: datetime, limit: int) -> list[tuple[str, Call]]:
    clauses = "WHERE closed_at IS NULL AND expires_at < %(before)s LIMIT %(limit)s"
    rows = await CALLS.select(database, clauses, before=before, limit=limit)
    return [(row.workspace, row.hold.call) for row in rows]
