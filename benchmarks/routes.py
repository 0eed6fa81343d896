"""Routes, events and commands, on real sizes of prompt. docs/performance.md has the method."""

import argparse
import asyncio
import csv
import itertools
import random
import tempfile
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import aiohttp
import uvloop
from msgspec.json import encode

from benchmarks import systems
from benchmarks.scale import in_turns, timed_ms
from tests.support.processes import run
from tests.support.workspace import Workspace, direct, event, unique

WORDS = {
    "English": "where is the report for last quarter and who has to approve our budget plan",
    "Russian": "где лежит отчёт за прошлый квартал и кто должен утвердить наш план по бюджету",
}
TOKENS_A_WORD = {"English": 1, "Russian": 1.5}  # about
USERS, TURNS = 100, 5
READS = (
    "/readyz",
    "/metrics",
    "/levels",
    "/asr-levels",
    "/v1/models",
    "/api/v1/settings",
    "/api/v1/names?userId=user-1",
    "/api/v1/windows",
    "/api/v1/charges/{charge}",
    "/api/v1/requests/q-0",
    "/api/v1/requests/q-0/events",
    "/api/v1/conversations",
    "/api/v1/employees/user-0/preferences",
    "/api/v1/employees/user-0/profile/history",
    "/api/v1/meetings",
)


def text(language, tokens, chance):
    words = round(tokens / TOKENS_A_WORD[language])
    return " ".join(chance.choices(WORDS[language].split(), k=words))


async def fill(ws, sizes):
    """Half of the users write in each language."""
    chance = random.Random(0)

    async def talk(user):
        for number in range(user, len(sizes), USERS):
            said = text([*WORDS][user % 2], sizes[number], chance)
            place = f"{user}-{number // USERS // TURNS}"
            await ws.apply(direct(said, f"user-{user}", id=f"q-{number}", conversationId=place))

    await ws.apply(event("tokens.purchased", tokens=10**12))
    await asyncio.gather(*map(talk, range(USERS)))


async def actions_on(ws):
    own, users = ws.token("user-0", "platform", "operator"), itertools.count(1)
    charge = (await ws.get("/api/v1/charges"))["items"][0]["id"]
    message = {"conversationId": "0-0", "messageId": "q-0"}

    async def call(method, path, body=None):
        headers = {"Authorization": f"Bearer {own}"}
        async with aiohttp.request(method, ws.url + path, json=body, headers=headers) as response:
            assert response.status < 300, (path, await response.text())
            await response.read()

    def posting(kind, fields):
        return {f"`{kind}`": lambda: ws.apply(event(kind, **fields()))}

    profile = "/api/v1/employees/user-0/profile"
    return (
        {"`PATCH` of a profile": lambda: call("PATCH", profile, {"summary": unique()})}
        | {
            f"`GET {path.removeprefix('/api/v1').partition('?')[0]}`": partial(
                call, "GET", path.format(charge=charge)
            )
            for path in READS
        }
        | posting("message.edited", lambda: message | {"text": unique()})
        | posting("reply.delivered", lambda: {"requestId": "q-0", "messageId": unique()})
        | posting("user.updated", lambda: {"userId": "user-0", "name": unique()})
        | posting("settings.changed", lambda: {"sharedPrompt": unique()})
        | posting("tokens.purchased", lambda: {"tokens": 1})
        | posting("memory.cleared", lambda: {"userId": f"user-{next(users)}"})
        | posting("user.erased", lambda: {"userId": f"user-{next(users)}"})
    )


def asking(ws, language, route, sizes):
    chance = random.Random(unique())
    texts = iter([text(language, size, chance) for size in sizes])

    async def complete():
        body = {"model": "low", "messages": [{"role": "user", "content": next(texts)}]}
        assert (await ws.call("POST", "/v1/chat/completions", encode(body))).status == 200

    return complete if route == "/v1" else lambda: ws.apply(encode(direct(next(texts), unique())))


async def command_ms(variables, *arguments, times=1):
    async def command():
        finished = await run(*arguments, patience_s=3600, **variables)
        assert finished.status == 0, finished.err

    return await timed_ms(command, times)


async def main(trace, size):
    with trace.open() as file:
        sizes = [int(row["ContextTokens"]) for row in csv.DictReader(file)]
    rows, spaces, running = {}, [], []
    with tempfile.TemporaryDirectory() as top:
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            provider = await enter(systems.instant_provider(Path(top)))
            http = await enter(aiohttp.ClientSession())
            for count in (size, size * 10):
                (folder := Path(top, str(count))).mkdir()
                quiet = {"MEMORY_EXTRACT_EVERY_N_MESSAGES": 10**6}
                running.append(letopis := await enter(systems.letopis(folder, provider, **quiet)))
                spaces.append(Workspace(http, partial(getattr, letopis, "url")))
                await fill(spaces[-1], [*itertools.islice(itertools.cycle(sizes), count)])
                await letopis.until_idle()

            usual, tenfold = [await actions_on(ws) for ws in spaces]
            for name in usual:
                rows[name] = await in_turns([usual[name], tenfold[name]], 31)
            sample = sorted(sizes)[:: len(sizes) // 31][:31]
            for language, route in itertools.product(WORDS, ("/v1", "/events")):
                askers = [
                    asking(spaces[0], language, route, [n * k for n in sample]) for k in (1, 10)
                ]
                rows[f"A prompt in {language}, by `{route}`"] = await in_turns(askers, len(sample))
            for command in (["chat", "Hello"], ["dead-letters"], ["erasures"]):
                rows[f"`letopis {command[0]}`"] = [
                    await command_ms(each.variables, *command, times=5) for each in running
                ]

        rows["`letopis backup`"], rows["`letopis restore`"] = [], []
        for variables in (each.variables for each in running):
            data = variables["DATA_DIR"]
            file, key = str(data.with_name("backup.zip")), (data / "master-key").read_text()
            rows["`letopis backup`"].append(await command_ms(variables, "backup", file))
            empty = {"DATA_DIR": data.with_name("empty"), "MASTER_KEY": key.strip()}
            rows["`letopis restore`"].append(
                await command_ms(empty, "restore", file, "--no-erasures")
            )

    print("| In ms | Usual | Ten times | Ratio |\n|---|---|---|---|")
    for name, (one, other) in rows.items():
        print(f"| {name} | {one:,.1f} | {other:,.1f} | {other / one:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="a CSV file with the column ContextTokens")
    parser.add_argument("--size", type=int, default=2000, help="the usual count of questions")
    uvloop.run(main(**vars(parser.parse_args())))
