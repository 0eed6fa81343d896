"""What was refunded of some requests, whose `billedTokens` still count it."""

import asyncio
from collections import Counter
from datetime import timedelta
from functools import partial

from services.console.api import Api
from services.contracts.resources import AIRequest, Charge, Items

CHARGES_FOR_EACH = 5
CLOCK_SKEW = timedelta(minutes=1)


async def refunds_of(api: Api, requests: list[AIRequest]) -> Counter[str]:
    """Tokens, by request id."""
    refunds = Counter[str]()
    for charge in await _charges(api, [each for each in requests if each.billed_tokens]):
        if charge.refund:
            refunds[charge.request_id] += charge.billed_tokens
    return refunds


async def _charges(api: Api, requests: list[AIRequest]) -> list[Charge]:
    """One read mostly has them all, among their user's others of that time."""
    read = partial(api.get, Items[Charge], "/api/v1/charges")
    if len({each.user_id for each in requests}) == 1:
        page = await read(
            userId=requests[0].user_id,
            from_=min(each.created_at for each in requests) - CLOCK_SKEW,
            to=max(each.finished_at or each.created_at for each in requests) + CLOCK_SKEW,
            limit=CHARGES_FOR_EACH * len(requests),
        )
        if page.next is None:
            return page.items
    pages = await asyncio.gather(*(read(requestId=each.id, limit=1000) for each in requests))
    return [charge for page in pages for charge in page.items]
