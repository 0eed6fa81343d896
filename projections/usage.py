"""Usage between any two times: whole days, then whole hours, and only at the ends the entries."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal

from domain.ledger.state import END_OF_TIME, EPOCH
from domain.ledger.usage import UsageGroup
from projections.database import Database
from projections.entries import COLUMN_OF, MEASURES, Dimension
from projections.rows import Page, Paging, escape, unescape
from projections.usage_totals import HOUR, SPANS, SUMS
from projections.windows import first_position

Grouping = Literal["day", Dimension]
_DAY = "to_char(at AT TIME ZONE 'UTC', 'YYYY-MM-DD')"


def pieces(
    start: datetime, end: datetime, spans: Sequence[timedelta]
) -> Iterator[tuple[datetime, datetime, timedelta | None]]:
    """Cuts [start, end) into runs of whole spans, the longest first, and what is left over."""
    if start >= end:
        return
    if not spans:
        yield start, end, None
        return
    span, *shorter = spans
    first, last = start + (EPOCH - start) % span, end - (end - EPOCH) % span
    if first >= last:
        yield from pieces(start, end, shorter)
        return
    yield first, last, span
    yield from pieces(start, first, shorter)
    yield from pieces(last, end, shorter)


async def list_usage(
    database: Database,
    workspace: str,
    grouping: Grouping,
    user_id: str | None,
    period: tuple[datetime | None, datetime | None],
    paging: Paging,
    *,
    largest_first: bool = False,
) -> Page[UsageGroup]:
    """The totals know one dimension at a time, so one user's come from their entries."""
    schema, measures, offset = database.schema, ", ".join(MEASURES), paging.cursor or 0
    dimension: Dimension = "reason" if grouping == "day" else grouping
    params = {"workspace": workspace, "user": escape(user_id)}
    parts = []
    spans = SPANS if user_id is None else ()
    for n, piece in enumerate(pieces(period[0] or EPOCH, period[1] or END_OF_TIME, spans)):
        params[f"start{n}"], params[f"end{n}"], span = piece
        if span:
            parts.append(f"""
                SELECT at, value, {measures} FROM {schema}.usage
                WHERE workspace = %(workspace)s AND dimension = '{dimension}'
                AND hours = {span // HOUR} AND at >= %(start{n})s AND at < %(end{n})s""")
        else:
            parts.append(f"""
                SELECT at, coalesce({COLUMN_OF[dimension]}, '') AS value, {measures}
                FROM {schema}.entries WHERE workspace = %(workspace)s
                AND {"charges IS NOT NULL" if user_id is None else "user_id = %(user)s"}
                AND position >= {first_position(schema, f"start{n}")}
                AND position < {first_position(schema, f"end{n}")}""")
    if not parts:
        return Page([], None)
    found = await database.fetch(
        f"""SELECT {_DAY if grouping == "day" else "value"}, {SUMS}
            FROM ({" UNION ALL ".join(parts)}) AS parts
            GROUP BY 1 ORDER BY {"billed_tokens DESC," * largest_first} 1
            OFFSET {offset} LIMIT {paging.limit + 1}""",
        params,
    )
    groups = [UsageGroup(unescape(key) or None, *map(int, sums)) for key, *sums in found]
    return Page(groups[: paging.limit], offset + paging.limit if groups[paging.limit :] else None)
