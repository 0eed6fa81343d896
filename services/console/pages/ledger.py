"""The ledger's entries, its head, its state at a moment, and its verification."""

from datetime import timedelta

import msgspec
from litestar import get, post
from litestar.params import FromQuery
from msgspec import Struct

from domain.ledger.events import Charged, HoldOpened, LedgerEvent, Refunded
from domain.ledger.windows import Standing
from services.console.api import Declined, url
from services.console.times import read_utc
from services.console.visit import Page, Visit, read_form
from services.contracts.audit import Report
from services.contracts.resources import LedgerPage

COMMITS = 25  # on a page
# The page shows whole seconds, so one that is copied from it must include its entry.
_REST_OF_SECOND = timedelta(seconds=1) - timedelta.resolution


class _Verification(Struct):
    expect: str = ""


@get(["/ledger", "/ledger/verify"])
async def get_ledger(visit: Visit, at: FromQuery[str] = "", cursor: FromQuery[str] = "") -> Page:
    return await _page(visit, at, cursor)


@post("/ledger/verify")
async def post_verification(visit: Visit) -> Page:
    expect = (await read_form(visit.request, _Verification)).expect.strip()
    try:
        report = await visit.api.call(Report, "POST", url("/api/v1/ledger/verify", expect=expect))
    except Declined as declined:
        return await _page(visit, expect=expect, declined=declined)
    return await _page(visit, expect=expect, report=report)


async def _page(
    visit: Visit,
    at: str = "",
    cursor: str = "",
    expect: str = "",
    report: Report | None = None,
    declined: Declined | None = None,
) -> Page:
    api, time = visit.api, read_utc(at, _REST_OF_SECOND)
    page = await api.get(
        LedgerPage, "/api/v1/ledger", order="newest", at=time, limit=COMMITS, cursor=cursor
    )
    commits = [(each, msgspec.convert(each.events, list[LedgerEvent])) for each in page.items]
    payers = [_payer(entry) for _, entries in commits for entry in entries]
    return await visit.page(
        "ledger",
        declined,
        page=page,
        commits=commits,
        names=await api.names(payers),
        standing=await api.find(Standing, "/api/v1/window", at=time),
        at=time,
        expect=expect,
        report=report,
    )


def _payer(entry: LedgerEvent) -> str | None:
    match entry:
        case Charged(user_id=user_id) | Refunded(charge=Charged(user_id=user_id)):
            return user_id
    return entry.call.user_id if isinstance(entry, HoldOpened) else None


ROUTES = (get_ledger, post_verification)
