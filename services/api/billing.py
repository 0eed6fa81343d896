"""The routes of windows, charges and usage."""

from datetime import timedelta
from typing import Annotated, Literal
from urllib.parse import unquote

from litestar import get
from litestar.params import FromPath, FromQuery, QueryParameter
from msgspec.structs import replace

from domain.errors import Refusal
from domain.ledger import plans
from domain.ledger.events import Charged, LedgerEvent, WindowClosed
from domain.ledger.state import END_OF_TIME, EPOCH, Ledger, standing_at_close
from domain.ledger.usage import UsageGroup
from domain.ledger.windows import Standing
from projections.charges import charges_of, find_charge, list_charges
from projections.rows import Page, Paging
from projections.usage import Grouping, list_usage
from projections.windows import CLOSED_WINDOWS, LEDGERS, first_window, ledger_before
from services.api.session import (
    At,
    Cursor,
    From,
    Limit,
    Session,
    To,
    UserFilter,
    items,
    paging,
    period,
    time_of,
)
from services.contracts.resources import Charge, Items


@get("/api/v1/window")
async def get_window(session: Session, at: At = None) -> Standing:
    """The token window now, or as it stood."""
    moment, workspace = session.backend.config.billing.moment(), session.workspace
    if (time := time_of("at", at) or moment.now) >= moment.now:
        return (await _ledger_at(session, replace(moment, now=time)))[0].standing
    database = await session.store.current_projections()
    ledger = await ledger_before(database, workspace, time + timedelta.resolution)
    if ledger.window.number:
        return plans.as_of(ledger, time)[0].standing
    first = await first_window(database, workspace) or plans.bring_to(ledger, moment)[0].window
    if time < first.period_start:
        raise Refusal("not_found", "That time is before the workspace's first window.")
    return Ledger(window=first).standing


@get("/api/v1/windows")
async def list_windows(
    session: Session, limit: Limit = 50, cursor: Cursor = None
) -> Items[Standing]:
    """Past windows as they closed, newest first."""
    page = await closed_windows(session, paging(limit, cursor))
    return items([standing_at_close(each) for each in page.items], page.next)


async def closed_windows(session: Session, wanted: Paging) -> Page[WindowClosed]:
    _, unwritten = await _ledger_at(session, session.backend.config.billing.moment())
    page = await CLOSED_WINDOWS.page(session.store.database, session.workspace, {}, wanted)
    # Time may have closed a window that no entry has recorded as closed yet.
    just_closed = [e for e in unwritten if isinstance(e, WindowClosed) and wanted.cursor is None]
    closed = list({each.window.number: each for each in (*just_closed, *page.items)}.values())
    shown, has_more = closed[: wanted.limit], page.next is not None or len(closed) > wanted.limit
    return Page(shown, shown[-1].window.number if has_more else None)


@get("/api/v1/charges")
async def get_charges(
    session: Session,
    user_id: UserFilter = None,
    request_id: Annotated[str | None, QueryParameter(name="requestId")] = None,
    start: From = None,
    end: To = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Items[Charge]:
    """Charges, newest first."""
    database, workspace = await session.store.current_projections(), session.workspace
    user_id, wanted = session.user_filter(user_id), paging(limit, cursor)
    since, until = period(start, end)

    def is_wanted(charged: Charged) -> bool:
        is_in_time = (since or EPOCH) <= charged.at < (until or END_OF_TIME)
        return is_in_time and user_id in (None, charged.user_id)

    if request_id is None:
        page = await list_charges(database, workspace, user_id, (since, until), wanted)
    else:
        page = await charges_of(database, workspace, request_id, wanted, is_wanted)
    return items([Charge.of(*row) for row in page.items], page.next)


@get("/api/v1/charges/{id:str}")
async def get_charge(session: Session, id: FromPath[str]) -> Charge:
    """One charge."""
    row = await find_charge(
        await session.store.current_projections(), session.workspace, unquote(id)
    )
    if row is None or session.user_filter(None) not in (None, row.charged.user_id):
        raise Refusal("not_found", "There is no such charge.")
    return Charge.of(*row)


@get("/api/v1/usage")
async def get_usage(
    session: Session,
    grouping: Annotated[Grouping, QueryParameter(name="groupBy")] = "day",
    order: FromQuery[Literal["key", "billed"]] = "key",
    user_id: UserFilter = None,
    start: From = None,
    end: To = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Items[UsageGroup]:
    """Totals of charges and refunds, by key or with the most billed first. Days are UTC's."""
    page = await list_usage(
        await session.store.current_projections(),
        session.workspace,
        grouping,
        session.user_filter(user_id),
        period(start, end),
        paging(limit, cursor),
        largest_first=order == "billed",
    )
    return items(page.items, page.next)


async def _ledger_at(session: Session, moment: plans.Moment) -> tuple[Ledger, list[LedgerEvent]]:
    row = await LEDGERS.get(await session.store.current_projections(), session.workspace)
    return plans.bring_to(row.ledger if row else Ledger(), moment)
