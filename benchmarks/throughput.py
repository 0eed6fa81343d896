"""Requests a second, beside the LiteLLM proxy. docs/performance.md gives the method."""

import argparse
import asyncio
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import AsyncExitStack, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import aiohttp
import uvloop

from benchmarks import clients, gateways, systems
from benchmarks.instant_provider import TOKENS
from services.memory_worker.worker import REST_S
from tests.support.workspace import Workspace, event

AT_ONCE = 64
QUIET_WORKSPACES = 1000
LEAST_CORES = {"LiteLLM": 1.6}
TRIES = 10


@dataclass
class Way:
    system: systems.System
    client: Callable  # opens a function that asks one question
    talkers: deque
    is_letopis: bool = True
    least_cores: float = 0
    figures: dict = field(default_factory=lambda: defaultdict(list))

    async def measure(self, at_once, seconds):
        """Each request's latency in ms, and the seconds until the projections have them all."""
        latencies = []

        async def keep_asking():
            while (asked_at := time.perf_counter()) - began < seconds:
                talker = self.talkers.popleft()
                async with asyncio.timeout(60):
                    await ask(talker)
                latencies.append((time.perf_counter() - asked_at) * 1000)
                talker.number += 1
                self.talkers.append(talker)

        async with self.client() as ask:
            began = time.perf_counter()
            await asyncio.gather(*(keep_asking() for _ in range(at_once)))
            if self.is_letopis:
                await self.talkers[0].ws.window()  # which waits for the projections
            return latencies, time.perf_counter() - began

    async def round(self, seconds):
        for _ in range(TRIES):  # one of LiteLLM's workers often takes every connection
            cpu_s = self.system.cpu_s()
            busy, elapsed = await self.measure(AT_ONCE, seconds)
            if (self.system.cpu_s() - cpu_s) / elapsed >= self.least_cores:
                break
        else:
            raise SystemExit(f"A gateway never used {self.least_cores} cores. Is the machine busy?")
        self.figures["rate"].append(len(busy) / elapsed)
        self.figures["MB"].append(self.system.proportional_mb().total())
        await asyncio.sleep(REST_S + 1 if self.is_letopis else 0)
        await self.system.until_idle()  # with the extractions that were put off
        self.figures["CPU"].append((self.system.cpu_s() - cpu_s) / len(busy) * 1000)
        self.figures["alone"] += (await self.measure(1, seconds / 3))[0]

    async def check_ledgers(self):
        """Returns the count of extractions."""
        billed = extractions = 0
        for ws in {talker.ws for talker in self.talkers}:
            usage = {each["key"]: each for each in await ws.items("/api/v1/usage?groupBy=reason")}
            billed += usage.get("chat", {}).get("billedTokens", 0)
            extractions += usage.get("memory", {}).get("charges", 0)
        assert billed == sum(each.number for each in self.talkers) * TOKENS, "the ledgers are off"
        return extractions


async def ways_into(letopis, http):
    ways = {}
    for crowd, count, users in (("busy", 1, AT_ONCE), ("quiet", QUIET_WORKSPACES, 1)):
        for name, client, permissions in (
            ("`/v1`", partial(nullcontext, clients.by_completion(http, letopis)), ()),
            ("HTTP", partial(nullcontext, clients.by_event(http, letopis)), ("platform",)),
            ("NATS", partial(clients.by_nats, letopis), ()),
        ):
            workspaces = [Workspace(http, lambda: letopis.url) for _ in range(count)]
            if crowd == "busy":
                await workspaces[0].apply(event("tokens.purchased", tokens=10**12))
            talkers = clients.talkers(workspaces, users, *permissions)
            ways[f"{name}, {crowd}"] = Way(letopis, client, talkers)
    return ways


async def main(seconds, rounds):
    async with AsyncExitStack() as stack:
        enter, ways = stack.enter_async_context, {}
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        provider = await enter(systems.instant_provider(folder))
        http = await enter(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        for name, start in gateways.available().items():
            gateway = await enter(start(folder, provider))
            talkers = clients.talkers([Workspace(http, None)], AT_ONCE, headers=gateway.headers)
            client = partial(clients.by_new_connections, gateway)
            ways[name] = Way(gateway, client, talkers, False, LEAST_CORES.get(name, 0))
        ways |= await ways_into(await enter(systems.letopis(folder, provider)), http)

        for number in range(rounds + 1):
            for way in ways.values():
                await asyncio.gather(*(e.until_idle() for e in {w.system for w in ways.values()}))
                await way.round(seconds)
                if not number:  # a warm-up
                    way.figures.clear()
        report({name: way.figures for name, way in ways.items()})
        for name, way in ways.items():
            if way.is_letopis:
                print(f"{name}: {await way.check_ledgers()} extractions")


def report(figures):
    def latency(own):
        return median(own["alone"]), quantiles(own["alone"], n=100)[-1]

    base = figures["LiteLLM"]
    print("| | Requests/s | Ratio (range) | CPU, ms | Alone: median | Ratio | 99th | Ratio | MB |")
    print("|---" * 9 + "|")
    for name, own in figures.items():
        ratios = [a / b for a, b in zip(own["rate"], base["rate"], strict=True)]
        times = [f"{a:.1f} | {a / b:.2f}" for a, b in zip(latency(own), latency(base), strict=True)]
        print(
            f"| {name} | {median(own['rate']):.0f} "
            f"| {median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f}) "
            f"| {median(own['CPU']):.1f} | {' | '.join(times)} | {max(own['MB']):.0f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=9)
    parser.add_argument("--rounds", type=int, default=3)
    uvloop.run(main(**vars(parser.parse_args())))
