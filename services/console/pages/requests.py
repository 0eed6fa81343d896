"""The list of requests, and one request's timeline."""

import asyncio
from datetime import timedelta
from itertools import accumulate
from typing import get_args

from litestar import get
from litestar.params import FromQuery

from domain.conversation.events import RequestKind
from domain.conversation.request import Status
from services.console.api import segment
from services.console.times import read_utc
from services.console.visit import Page, Visit
from services.contracts.resources import AIRequest, Charge, Items, Level, Step


@get("/requests")
async def get_requests(
    visit: Visit,
    status: FromQuery[str] = "",
    kind: FromQuery[str] = "",
    user: FromQuery[str] = "",
    first: FromQuery[str] = "",
    last: FromQuery[str] = "",
    cursor: FromQuery[str] = "",
) -> Page:
    api, days = visit.api, {"from_": read_utc(first), "to": read_utc(last, timedelta(days=1))}
    filters = {"status": status, "kind": kind, "userId": user.strip(), **days}
    found = await api.get(Items[AIRequest], "/api/v1/requests", cursor=cursor, **filters)
    return await visit.page(
        "requests",
        requests=found,
        filters={"status": status, "kind": kind, "user": user, "first": first, "last": last},
        statuses=get_args(Status),
        kinds=get_args(RequestKind),
        levels=await api.get(list[Level], "/levels"),
        asr_levels=await api.get(list[Level], "/asr-levels"),
        names=await api.names(each.user_id for each in found.items),
    )


@get("/requests/one")
async def get_request(visit: Visit, id: FromQuery[str]) -> Page:
    api = visit.api
    request = await api.get(AIRequest, f"/api/v1/requests/{segment(id)}")
    steps, charges, levels, names = await asyncio.gather(
        api.get(Items[Step], f"/api/v1/requests/{segment(id)}/events"),
        api.get(Items[Charge], "/api/v1/charges", requestId=id, limit=1000),
        api.get(list[Level], "/asr-levels" if request.kind == "transcription" else "/levels"),
        api.names([request.user_id]),
    )
    # The order is that of cause and effect: a reply is recorded before its charge, but ends after.
    times = accumulate((step.at for step in steps.items), max)
    seconds = [(at - request.created_at).total_seconds() for at in times]
    return await visit.page(
        "request",
        request=request,
        steps=zip(steps.items, seconds, strict=True),
        charges=charges,
        levels=levels,
        names=names,
    )


ROUTES = (get_requests, get_request)
