"""The delay before the first word, and many slow streams. docs/performance.md gives the method."""

import argparse
import asyncio
import resource
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import msgspec
import nats
import uvloop

from benchmarks import gateways, systems
from benchmarks.clients import Talker
from benchmarks.instant_provider import ANSWER, TOKENS
from tests.support.workspace import Workspace, event, unique

ENDINGS = "reply.posted", "request.failed"


def by_v1(http, url, key):
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    async def words(user, number):
        body = msgspec.json.encode(
            Talker(None, user, headers, number).completion | {"stream": True}
        )
        async with http.post(f"{url}/v1/chat/completions", data=body, headers=headers) as response:
            async for line in response.content:
                if line.startswith(b"data: {"):
                    for choice in msgspec.json.decode(line[6:])["choices"]:
                        if text := choice["delta"].get("content"):
                            yield text

    return words


def by_events(ws):
    async def words(user, number):
        question = Talker(ws, user, {}, number).event
        assert (await ws.call("POST", "/events", question)).status == 202
        async for name, piece in ws.stream(question["id"]):
            if name is None:
                yield piece["text"]

    return words


async def by_nats(stack, letopis, ws):
    credentials, heard = dict(letopis.credentials), asyncio.Queue()
    client = await nats.connect(credentials.pop("url"), **credentials)
    stack.push_async_callback(client.close)
    for subject in (f"ai.live.{ws.name}", f"ai.out.{ws.name}"):
        await client.subscribe(subject, cb=heard.put)

    async def words(user, number):
        question = msgspec.json.encode(Talker(ws, user, {}, number).event)
        await client.publish(f"ai.in.{ws.name}", question)
        while (piece := msgspec.json.decode((await heard.get()).data)).get("type") not in ENDINGS:
            if "offset" in piece:  # and not a notice
                yield piece["text"]

    return words


async def read(words):
    """When the first word came, and the last."""
    times, text = [], ""
    async for piece in words:
        times.append(time.perf_counter())
        text += piece
    assert text == ANSWER, text
    return times[0], times[-1]


async def start(stack, pause_s, concurrency=None):
    enter = stack.enter_async_context
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    provider = await enter(systems.instant_provider(folder, pause_s))
    letopis = await enter(systems.letopis(folder, provider, concurrency))
    http = await enter(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
    ws = Workspace(http, lambda: letopis.url)
    await ws.apply(event("tokens.purchased", tokens=10**12))
    return folder, provider, letopis, http, ws


async def first_word(rounds, requests=70):
    async with AsyncExitStack() as stack:
        folder, provider, letopis, http, ws = await start(stack, pause_s=0.002)
        proxy = await stack.enter_async_context(gateways.litellm(folder, provider))
        paths = {
            "The provider itself": by_v1(http, provider.url, "none"),
            "LiteLLM": by_v1(http, proxy.url, gateways.LITELLM_KEY),
            "Letopis, `/v1`": by_v1(http, letopis.url, ws.token()),
            "Letopis, NATS": await by_nats(stack, letopis, Workspace(http, None)),
            "Letopis, `/events` and then `/stream`": by_events(ws),
        }
        medians = {name: [] for name in paths}
        for _ in range(rounds + 1):
            for name, words in paths.items():
                await asyncio.gather(letopis.until_idle(), proxy.until_idle())
                user, delays = unique("user"), []
                for number in range(requests):
                    began = time.perf_counter()
                    delays.append((await read(words(user, number)))[0] - began)
                medians[name].append(statistics.median(delays) * 1000)

    direct, *_ = medians.values()
    added = {  # the first round is a warm-up
        name: [own - base for own, base in zip(each, direct, strict=True)][1:]
        for name, each in list(medians.items())[1:]
    }
    print("| | Added before the first word | Ratio (range) |\n|---|---|---|")
    for name, delays in added.items():
        ratios = [own / base for own, base in zip(delays, added["LiteLLM"], strict=True)]
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {name} | {statistics.median(delays):.1f} ms | {spread} |")


async def many_streams(route, count):
    async with AsyncExitStack() as stack:
        _, _, letopis, http, ws = await start(stack, pause_s=1.5, concurrency=count)
        await letopis.until_idle()
        words = by_v1(http, letopis.url, ws.token()) if route == "/v1" else by_events(ws)
        began, together_mb = time.perf_counter(), 0
        streams = asyncio.gather(*(read(words(unique("user"), 6)) for _ in range(count)))
        while not (await asyncio.wait([streams], timeout=0.5))[0]:
            letopis.sample_memory()
            together_mb = max(together_mb, letopis.proportional_mb().total())
        firsts, lasts = zip(*streams.result(), strict=True)
        assert max(firsts) < min(lasts), "the streams were not all open at once"
        assert (await ws.window())["used"] == count * TOKENS, "the ledger is off"
    own_mb = letopis.largest_by_name()["python"]
    print(f"| `{route}` | {count:,} | {own_mb} | {together_mb:.0f} | {max(firsts) - began:.1f} s |")


async def main(rounds, counts):
    if rounds:
        await first_word(rounds)
    print("\n| | Streams | Letopis, MB | With its servers, MB | All had begun after |")
    print("|---|---|---|---|---|")
    for route in ("/v1", "/stream"):
        for count in counts:
            await many_streams(route, count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--streams", type=int, nargs="*", default=[100, 1000])
    options = parser.parse_args()
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    uvloop.run(main(options.rounds, options.streams))
