"""The routes of windows and charges."""

from typing import Annotated

import msgspec
from litestar import get
from litestar.params import QueryParameter

from domain.ledger import plans
from domain.ledger.events import Charged, LedgerEvent, WindowClosed
from domain.ledger.state import Ledger
from projections.calls import list_charges
from projections.windows import CLOSED_WINDOWS, LEDGERS
from services.api.session import (
    Cursor,
    From,
    Limit,
    Session,
    To,
    UserFilter,
    items,
    paging,
    time_filters,
)
from services.contracts.resources import Charge, Items, Window


@get("/api/v1/window")
async def get_window(session: Session) -> Window:
    """The token window now."""
    ledger, _ = await _ledger_now(session)
    return _window(ledger)


@get("/api/v1/windows")
async def list_windows(session: Session, limit: Limit = 50, cursor: Cursor = None) -> Items[Window]:
    """Past windows as they closed, newest first."""
    _, unwritten = await _ledger_now(session)
    wanted = paging(limit, cursor)
    page = await CLOSED_WINDOWS.page(session.store.database, session.workspace, {}, wanted)
    # Time may have closed a window that no entry has recorded as closed yet.
    just_closed = [each for each in unwritten if isinstance(each, WindowClosed) and not cursor]
    closed = list({each.window.number: each for each in (*just_closed, *page.items)}.values())
    has_more = page.next is not None or len(closed) > limit
    shown = [_window(Ledger(window=each.window, balance=each.balance)) for each in closed[:limit]]
    return items(shown, closed[limit - 1].window.number if has_more else None)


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
    filters = {"user_id =": session.user_filter(user_id), "request_id =": request_id}
    page = await list_charges(
        await session.store.current_projections(),
        session.workspace,
        filters | time_filters("closed_at", start, end),
        paging(limit, cursor),
    )
    return items([_charge(charged) for charged in page.items], page.next)


async def _ledger_now(session: Session) -> tuple[Ledger, list[LedgerEvent]]:
    ledger = await LEDGERS.get(await session.store.current_projections(), session.workspace)
    return plans.bring_to(ledger or Ledger(), session.backend.config.billing.moment())


def _window(ledger: Ledger) -> Window:
    window = ledger.window
    return Window(
        period_start=window.period_start,
        period_end=min([window.period_end, *(each.period_start for each in ledger.waiting)]),
        token_limit=window.token_limit,
        used=window.used,
        balance=ledger.balance,
        held=ledger.held,
        overage=window.overage,
        available=ledger.available,
    )


def _charge(charged: Charged) -> Charge:
    return msgspec.convert(msgspec.to_builtins(charged), Charge, strict=False)
