"""Every page of the console, on two sizes of ledger. docs/performance.md has the method."""

import argparse
import json
import tempfile
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import aiohttp
import uvloop

from benchmarks.audit import SPAN, USERS, open_ledger
from benchmarks.scale import in_turns
from domain.base import Address
from projections.windows import LEDGERS
from services.bootstrap.servers import open_store
from services.console.api import url
from services.settings.environment import read_environment
from services.store.commits import hash_of
from services.store.heads import Head
from tests.support.extractions import own
from tests.support.meetings import Meeting
from tests.support.processes import run, serving
from tests.support.site import sql
from tests.support.speech import encoded, tone
from tests.support.workspace import Workspace, direct, event

ME = "user-7"


async def add_snapshot(variables):
    """A ledger that Letopis itself has written has one."""
    async with open_store(read_environment(variables)) as (store, _):
        row = await LEDGERS.get(store.database, "acme")
        last = await store.broker.last("LEDGER", "ai.ledger.acme")
        place = last.seq, json.loads(last.data)["number"], hash_of(last.data)
        await store.ledgers.save_snapshot(Head(Address("acme"), row.ledger, *place))


async def add_people_and_talk(ws):
    names = (event("user.updated", userId=f"user-{n}", name=f"User {n}") for n in range(USERS))
    await ws.apply(*names)
    for number in range(60):
        await own(ws, "PATCH", {"summary": "An analyst."}, user=f"user-{number}")
        await ws.apply(direct(user=ME, id=f"q{number}", conversationId=f"chat-{number // 20}"))
    meeting = await Meeting(ws, "weekly").connect()
    for start in range(100):
        await meeting.send(encoded(tone()), start, ME)
    await meeting.minutes()


async def add_requests(database_url, count, start):
    """Copies of a real one's row, one for each charge: the log would take hours to write."""
    [(schema,)] = await sql(
        database_url, "SELECT nspname FROM pg_namespace WHERE nspname ~ '^letopis'"
    )
    await sql(
        database_url,
        f"""INSERT INTO {schema}.requests
                (workspace, key, position, user_id, status, kind, created_at, body)
            SELECT workspace, md5(n::text), 1e12 + n, 'user-' || n % {USERS},
                CASE WHEN n % 100 = 0 THEN 'failed' ELSE status END, kind,
                timestamptz '{start}' + interval '{SPAN.days} days' * n / {count}, body
            FROM {schema}.requests, generate_series(1, {count}) AS n WHERE key = 'q0';
            ANALYZE {schema}.requests""",
    )


def pages(start):
    middle = start + SPAN / 2
    day = middle.date().isoformat()
    return {
        "Chat": ("/?chat=chat-2", "tokens"),
        "Usage": ("/usage", "By department"),
        "Usage, of every user": ("/usage/all?by=user", "User "),
        "Usage, to an employee": ("/usage", "Your own spending"),
        "Requests": ("/requests", "Next page"),
        "Requests, of one user": (f"/requests?user={ME}", "Next page"),
        "Requests, the failed": ("/requests?status=failed", "Done"),
        "Requests, of a rare kind": ("/requests?kind=transcription", "Next page"),
        "Requests, of a past day": (url("/requests", first=day, last=day), "Next page"),
        "Requests, of one user up to then": (url("/requests", user=ME, last=day), "Done"),
        "One request": ("/requests/one?id=q1", "Tokens held"),
        "Ledger": ("/ledger", "Charged"),
        "Ledger, at a past moment": (url("/ledger", at=middle), "Charged"),
        "People": ("/people", "An analyst."),
        "One's own profile": ("/people/one", "An analyst."),
        "Meetings": ("/meetings", "weekly"),
        "One meeting": ("/meetings/one?id=weekly", "mock provider"),
    }


async def signed_in(stack, ws, *permissions):
    http = aiohttp.ClientSession(ws.url, cookie_jar=aiohttp.CookieJar(unsafe=True))
    await stack.enter_async_context(http)
    form = {"token": ws.token(ME, *permissions, exp=datetime.now(UTC) + timedelta(1))}
    await http.post("/sign-in", data=form, headers={"Origin": ws.url})
    return http


async def load(http, path, words):
    async with http.get(path) as response:
        assert words in await response.text(), path


async def main(size):
    start, sizes = datetime.now(UTC) - SPAN, (size, size * 10)
    bosses, employees = [], []
    async with AsyncExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        http = await stack.enter_async_context(aiohttp.ClientSession())
        for charges in sizes:
            variables = await open_ledger(stack, folder := root / str(charges), charges, start)
            assert (await run("rebuild", patience_s=3600, **variables)).status == 0
            await add_snapshot(variables)
            replica = await stack.enter_async_context(serving(folder, **variables))
            ws = Workspace(http, lambda url=replica.url: url, name="acme")
            await add_people_and_talk(ws)
            await add_requests(variables["DATABASE_URL"], charges, start)
            bosses.append(await signed_in(stack, ws, "auditor", "global"))
            employees.append(await signed_in(stack, ws))

        print(f"| In ms, medians of 61 | {sizes[0]:,} | {sizes[1]:,} | Ratio |\n|{'---|' * 4}")
        for name, page in pages(start).items():
            visitors = employees if name.endswith("employee") else bosses
            small, large = await in_turns([partial(load, each, *page) for each in visitors])
            print(f"| {name} | {small:.1f} | {large:.1f} | {large / small:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000)
    uvloop.run(main(parser.parse_args().size))
