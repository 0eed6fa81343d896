"""A window's burn-down, what it was spent on, and its statement."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, NamedTuple, get_args

from litestar import get
from litestar.params import FromQuery
from litestar.response import Stream

from domain.errors import Refusal
from domain.ledger.pace import DAY, Reading, forecast
from domain.ledger.usage import UsageGroup
from domain.ledger.windows import Standing
from services.console.api import Api, url
from services.console.charts import Axes
from services.console.visit import Page, Visit
from services.contracts.resources import Items, Level, Names

Dimension = Literal["level", "reason", "user", "department"]
Groups = Items[UsageGroup]

MOST_READINGS = 32
MOST_WINDOWS = MOST_DAYS = 1000
FEW, MANY = 8, 100  # groups in a card, and on a page of their own
LOOKS_AHEAD = 62 * DAY


class _Window(NamedTuple):
    standing: Standing
    start: datetime  # of its charges: a backdated subscription leaves earlier ones where they are
    key: str  # its end, if it is past

    @property
    def period(self) -> dict[str, datetime | None]:
        return {"from_": self.start, "to": self.standing.period_end if self.key else None}


async def _windows(api: Api, key: str) -> tuple[_Window, list[_Window]]:
    """The one that is wanted, and all that are past."""
    current = await api.get(Standing, "/api/v1/window")
    past = (await api.get(Items[Standing], "/api/v1/windows", limit=MOST_WINDOWS)).items
    windows = [
        _Window(
            each,
            max(each.period_start, before.period_end) if before else each.period_start,
            "" if each is current else each.period_end.isoformat(),
        )
        for each, before in zip([current, *past], [*past, None], strict=True)
    ]
    for window in windows:
        if window.key == key:
            return window, windows[1:]
    raise Refusal("not_found", "There is no such window.")


@get("/usage")
async def get_usage(visit: Visit, window: FromQuery[str] = "") -> Page:
    api = visit.api
    chosen, past = await _windows(api, window)
    readings, days, levels, spent = await asyncio.gather(
        _readings(api, chosen),
        api.get(Groups, "/api/v1/usage", groupBy="day", limit=MOST_DAYS, **chosen.period),
        api.get(list[Level], "/levels"),
        asyncio.gather(*(_spent(api, chosen, each, FEW) for each in get_args(Dimension))),
    )
    groups = dict(zip(get_args(Dimension), spent, strict=True))
    standing, now = chosen.standing, readings[-1][0]
    end = min(standing.period_end, now + LOOKS_AHEAD)
    line = [(at, s.used if standing.available is None else s.available or 0) for at, s in readings]
    by_day = [(_midnight(date.fromisoformat(each.key or "")), each) for each in days.items]
    return await visit.page(
        "usage",
        window=chosen,
        past=past,
        line=line,
        line_axes=Axes.around(
            chosen.start, end, [standing.token_limit or 0, *(v for _, v in line)]
        ),
        forecast=None if chosen.key else forecast(readings),
        by_day=by_day,
        day_axes=Axes.around(
            _midnight(chosen.start),
            _midnight(end - timedelta.resolution) + DAY,
            [each.billed_tokens for each in days.items],
        ),
        day=DAY,
        groups=groups,
        levels=levels,
        names=await _names(api, groups),
    )


async def _readings(api: Api, window: _Window) -> list[Reading]:
    """One a day, unless that makes too many, and the last."""
    start, standing = window.start, window.standing
    end = max(start, standing.period_end if window.key else datetime.now(UTC))
    step = DAY * (1 + (end - start) // (DAY * MOST_READINGS))
    times = [start + step * number for number in range(-((start - end) // step))]
    found = await asyncio.gather(*(api.find(Standing, "/api/v1/window", at=at) for at in times))
    readings = [(at, each) for at, each in zip(times, found, strict=True) if each]
    return [*(r for r in readings if r[1].period_start == standing.period_start), (end, standing)]


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time.min, UTC)


async def _spent(api: Api, window: _Window, by: Dimension, limit: int, cursor: str = "") -> Groups:
    query = {"groupBy": by, "order": "billed", "limit": limit, "cursor": cursor}
    return await api.get(Groups, "/api/v1/usage", **query, **window.period)


async def _names(api: Api, groups: dict[Dimension, Groups]) -> Names:
    keys = {by: [each.key for each in found.items] for by, found in groups.items()}
    return await api.names(keys.get("user", ()), keys.get("department", ()))


@get("/usage/all")
async def get_groups(
    visit: Visit, by: FromQuery[Dimension], window: FromQuery[str] = "", cursor: FromQuery[str] = ""
) -> Page:
    chosen, _ = await _windows(visit.api, window)
    groups = await _spent(visit.api, chosen, by, MANY, cursor)
    names, levels = (
        await _names(visit.api, {by: groups}),
        await visit.api.get(list[Level], "/levels"),
    )
    return await visit.page(
        "groups", window=chosen, by=by, groups=groups, names=names, levels=levels
    )


@get("/usage/statement")
async def get_statement(visit: Visit, window: FromQuery[str] = "") -> Stream:
    chosen, _ = await _windows(visit.api, window)
    stack, target = AsyncExitStack(), url("/api/v1/statement", periodEnd=window)
    opened = await stack.enter_async_context(visit.api.open("GET", target))

    async def pieces() -> AsyncIterator[bytes]:
        async with stack:
            async for piece in opened.pieces:
                yield piece

    name = f"statement-{visit.caller.workspace}-{chosen.standing.period_start:%Y-%m-%d}.csv"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    headers["Content-Length"] = opened.headers["content-length"]
    return Stream(pieces(), media_type="text/csv", headers=headers)


ROUTES = (get_usage, get_groups, get_statement)
