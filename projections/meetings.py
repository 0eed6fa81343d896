"""Meetings, and the segments of their minutes."""

from collections.abc import AsyncIterator
from datetime import datetime

from domain.base import Address
from domain.meetings import minutes, segments
from domain.meetings.minutes import Minutes
from domain.meetings.segments import Segment
from projections.database import Database
from projections.rows import escape, unescape
from projections.table import Table

PAGE = 250

MEETINGS = Table(
    "meetings",
    Minutes,
    minutes.keys_of,
    minutes.evolve,
    columns={
        "position": ("bigint", lambda row: row.position),
        "people": ('text[] COLLATE "C"', lambda row: row.people),
        "due_at": ("timestamptz", lambda row: row.summary_due_at),
    },
    indexes=["(workspace, position)", "USING gin (people)", "(due_at) WHERE due_at IS NOT NULL"],
)
SEGMENTS = Table(
    "segments",
    Segment,
    segments.keys_of,
    segments.evolve,
    columns={
        "meeting_id": ('text COLLATE "C"', lambda row: row.meeting_id),
        "start_ms": ("bigint", lambda row: row.order[0]),
        "position": ("bigint", lambda row: row.position),
        "is_silent": ("boolean", lambda row: row.status == "silent"),
        "size": ("integer", lambda row: len(row.text.data) if row.text else 0),
    },
    indexes=["(workspace, meeting_id, start_ms, position)"],
)

_OF_MEETING = "WHERE workspace = %(workspace)s AND meeting_id = %(key)s"


async def spoken_from(
    database: Database, meeting: Address, order: tuple[int, int], limit: int
) -> list[Segment]:
    """In spoken order, without silence."""
    clauses = f"""{_OF_MEETING} AND (start_ms, position) >= (%(start)s, %(position)s)
        AND NOT is_silent ORDER BY start_ms, position LIMIT {limit}"""
    start, position = order
    return await SEGMENTS.select(
        database, clauses, **meeting._asdict(), start=start, position=position
    )


async def spoken_pages(
    database: Database, meeting: Address, order: tuple[int, int] = (0, 0)
) -> AsyncIterator[list[Segment]]:
    while page := await spoken_from(database, meeting, order, PAGE):
        yield page
        order = page[-1].order[0], page[-1].position + 1


async def spoken_bytes(database: Database, meeting: Address) -> int:
    sql = f"SELECT coalesce(sum(size), 0) FROM {database.schema}.segments {_OF_MEETING}"
    params = {"workspace": meeting.workspace, "key": escape(meeting.key)}
    return int((await database.fetch(sql, params))[0][0])


async def due_meetings(database: Database, by: datetime, limit: int) -> dict[Address, datetime]:
    """By chance, so that one which keeps failing holds up no other."""
    sql = f"""SELECT workspace, key, due_at FROM {database.schema}.meetings
        WHERE due_at <= %(by)s ORDER BY random() LIMIT {limit}"""
    found = await database.fetch(sql, {"by": by})
    return {Address(workspace, unescape(key)): due_at for workspace, key, due_at in found}
