"""One run: start, time the takeovers, load and trouble it, let it settle, and check."""

import asyncio
import itertools
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from tests.faults import checks, stuck
from tests.faults.cluster import open_cluster
from tests.faults.platform import Platform
from tests.faults.provider import serve_provider
from tests.faults.troubles import Troubles
from tests.support.processes import eventually

RESUMES_WITHIN_S = 15
SETTLES_WITHIN_S = 180


@dataclass
class Report:
    seed: int
    problems: list = field(default_factory=list)
    figures: dict = field(default_factory=dict)


async def run_harness(
    folder, seed, requests, faults, users=48, bug="", say=lambda _: None, patience_s=None
):
    report = Report(seed)
    async with (
        serve_provider(seed) as provider,
        open_cluster(folder, provider.url, users, bug) as cluster,
    ):
        platform, troubles = Platform(cluster, seed), Troubles(cluster, provider, seed)

        async def run():
            await platform.connect()
            tasks.append(asyncio.create_task(platform.read_outbox()))
            say("Started.")
            resumed_s = await time_takeover(cluster, provider, platform)
            report.figures["resumed after, s"] = resumed_s
            if resumed_s > RESUMES_WITHIN_S:
                report.problems.append(f"work resumed after {resumed_s} seconds")
            began = time.monotonic()
            await load(platform, troubles, requests, faults, users, say)
            report.figures["load, s"] = round(time.monotonic() - began)
            report.problems += await settle(cluster, platform)
            say("Settled.")
            report.problems += await check(cluster, provider, platform, report.figures)
            report.figures["faults"] = dict(troubles.done)
            report.figures["kills that met their write"] = troubles.sprung

        tasks = [running := asyncio.create_task(run())]
        try:
            await asyncio.wait([running], timeout=patience_s)
            if running.done():
                running.result()
            else:
                report.problems += ["it did not end", *await stuck.describe(cluster, platform)]
        finally:
            for task in tasks:
                task.cancel()
            await platform.nats.close()
    return report


async def time_takeover(cluster, provider, platform):
    """One replica of each role dies at once, with work in hand, and only the other is left."""
    provider.delay_s, workspaces = 1, platform.workspaces[1:]
    asking = [platform.ask(ws, "ann", f"timed-{n}") for ws in workspaces for n in range(2)]
    await asyncio.gather(*asking, *(platform.speak(ws, "ann") for ws in workspaces * 2))

    async def is_under_way():
        return len(provider.asked_at) == 4 * len(workspaces)

    await eventually(is_under_way)
    killed = [replicas[0] for replicas in cluster.replicas.values()]
    await asyncio.gather(*(replica.stop() for replica in killed))
    provider.delay_s, killed_at = 0.02, time.monotonic()
    await asyncio.gather(*(platform.ask(ws, "ann", "timed-after") for ws in workspaces))
    await asyncio.gather(*(platform.until_ended(each, 60) for each in platform.unended))
    resumed_at = max(
        times[1] if times[1:] and times[0] < killed_at else times[0]
        for times in provider.asked_at.values()
    )
    assert all(await asyncio.gather(*(replica.start() for replica in killed)))
    return round(resumed_at - killed_at, 1)


async def load(platform, troubles, requests, faults, users, say):
    """The faults are spread over the requests, and the load lasts until the last is mended."""

    async def trouble():
        # Between an answer and its charge, where no run may leave it to chance.
        await troubles.kill_at_a_write("llm-router", '"request.completed"')
        async with asyncio.TaskGroup() as causing:
            for number, fault in enumerate(itertools.islice(troubles.in_order(), faults)):
                while platform.count < requests * number / faults:
                    await asyncio.sleep(0.1)
                causing.create_task(troubles.cause(fault))
                say(f"Fault {number + 1}, {fault.__name__}, after {platform.count} requests.")
                await asyncio.sleep(0.5)

    async with asyncio.TaskGroup() as tasks:
        troubling = tasks.create_task(trouble())

        def goes_on():
            # nats-py can swallow a cancellation, and that user would hide the failure for good.
            if troubling.done() and (troubling.cancelled() or troubling.exception()):
                return False
            return platform.count < requests or not troubling.done()

        tasks.create_task(platform.keep_saying(goes_on))
        for _ in range(users):
            tasks.create_task(platform.act(goes_on))


async def settle(cluster, platform):
    async def is_at_rest():
        for ws in platform.workspaces:
            processing = await ws.call("GET", "/api/v1/requests?status=processing")
            window = await ws.call("GET", "/api/v1/window")
            if processing.json.get("items") != [] or window.json.get("held") != 0:
                return False
        return True

    async def rests_without_extractions():
        """They would go on with their backlog. One that is stopped halfway needs a new start."""
        workers = cluster.replicas["memory-worker"]
        await asyncio.gather(*(each.stop(signal.SIGTERM) for each in workers))
        with suppress(TimeoutError):
            return await eventually(is_at_rest, 5)
        await workers[0].start()
        await asyncio.sleep(3)
        return False

    try:
        await eventually(lambda: asyncio.sleep(0, not platform.unended), SETTLES_WITHIN_S)
        await eventually(rests_without_extractions, SETTLES_WITHIN_S)
    except TimeoutError:
        left = [each async for each in checks.whereabouts(cluster, platform.unended)]
        return [f"it did not settle, with {len(platform.unended)} requests unended", *left]
    return []


async def check(cluster, provider, platform, figures):
    ledgers = [await checks.ledger_of(ws) for ws in platform.workspaces]
    entries = list(itertools.chain(*ledgers))
    problems = [*checks.endings(platform), *checks.charges(platform, provider, entries)]
    for finding in (
        checks.budgets(platform, ledgers),
        checks.order(platform),
        checks.audit(cluster),
        checks.projections(cluster),
    ):
        problems += [problem async for problem in finding]
    last = [next(iter(each.values())) for each in platform.received.values()]
    figures["requests"] = platform.count
    figures["endings"] = dict(Counter((e.get("error") or {}).get("code", e["type"]) for e in last))
    figures["endings sent twice, under one id"] = platform.repeats
    figures["charges"] = dict(
        Counter(e["reason"] for e in entries if e["type"] == "ledger.charged")
    )
    figures["holds released"] = dict(
        Counter(e["reason"] for e in entries if e["type"] == "ledger.hold_released")
    )
    return [*problems, *checks.logs(cluster)]
