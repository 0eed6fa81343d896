"""Memory over a long load, then the start and idle CPU. docs/performance.md has the method."""

import argparse
import asyncio
import itertools
import tempfile
import time
from pathlib import Path
from statistics import median

import aiohttp
import uvloop

from benchmarks import gateways, systems
from benchmarks.scale import RUSSIAN, apply_all, timed_ms
from benchmarks.throughput import AT_ONCE, ways_into
from tests.support.workspace import Workspace, channel, direct, event, mention

STARTS = 5
IDLE_S = 30
SLICE_S = 10
CHANNELS = 10_000, 100_000
# The load leaves a backlog of them, which would go on for many minutes.
NO_EXTRACTIONS = {"MEMORY_EXTRACT_EVERY_N_MESSAGES": 10**6, "MEMORY_QUIET_SECONDS": 10**6}
EVENTS_IN_A_REQUEST = 5  # at least: accepted, held, answered, completed and charged


async def load(letopis, http, minutes):
    """Each way in takes its turn."""
    ways, requests = itertools.cycle((await ways_into(letopis, http)).values()), 0
    print("| Minute | Requests so far | Letopis, MB | nats-server | PostgreSQL | All |")
    print("|---" * 6 + "|")
    for minute in range(1, minutes + 1):
        for way in itertools.islice(ways, 60 // SLICE_S):
            requests += len((await way.measure(AT_ONCE, SLICE_S))[0])
        mb = letopis.proportional_mb()
        sizes = [mb["python"], mb["nats-server"], mb["postgres"], mb.total()]
        if minute == 1 or minute % 5 == 0:
            print(
                f"| {minute} | {requests:,} | {' | '.join(f'{n:.0f}' for n in sizes)} |", flush=True
            )
    return requests


async def idle_share(system):
    await system.until_idle()
    before = system.cpu_s()
    await asyncio.sleep(IDLE_S)
    return (system.cpu_s() - before) / IDLE_S


async def main(minutes):
    with tempfile.TemporaryDirectory() as name:
        folder, times = Path(name), {key: [] for key in ("LiteLLM", "Letopis", *CHANNELS)}
        async with (
            systems.instant_provider(folder) as provider,
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http,
        ):
            ws = Workspace(http, lambda: letopis.url)
            async with systems.letopis(folder, provider) as letopis:
                print(f"Idle, with nothing stored: {await idle_share(letopis):.1%} of a core\n")
                events = await load(letopis, http, minutes) * EVENTS_IN_A_REQUEST + sum(CHANNELS)
            async with systems.letopis(folder, provider, **NO_EXTRACTIONS) as letopis:
                await ws.apply(event("tokens.purchased", tokens=10**12))
                for size in CHANNELS:
                    place = {"conversationId": str(size)}
                    await apply_all(
                        ws, [channel(RUSSIAN, f"u{n % 50}", **place) for n in range(size)]
                    )
                share = await idle_share(letopis)
                print(f"\nIdle, with over {events:,} events: {share:.1%} of a core")

            for number in range(STARTS):
                began = time.perf_counter()
                async with gateways.litellm(folder, provider):
                    times["LiteLLM"].append(time.perf_counter() - began)
                began = time.perf_counter()
                async with systems.letopis(folder, provider, **NO_EXTRACTIONS) as letopis:
                    times["Letopis"].append(time.perf_counter() - began)
                    await letopis.until_idle()
                    await ws.apply(direct())
                    for size in CHANNELS[:: (-1) ** number]:
                        asked = mention(RUSSIAN, conversationId=str(size))
                        times[size].append(await timed_ms(lambda asked=asked: ws.apply(asked)))

    theirs, ours, small, large = map(median, times.values())
    print(f"Start to ready: {ours:.1f} s, and LiteLLM's {theirs:.1f} s: {ours / theirs:.2f}")
    print(
        f"A cold reply in {CHANNELS} messages: {small:.0f} and {large:.0f} ms: {large / small:.2f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    uvloop.run(main(parser.parse_args().minutes))
