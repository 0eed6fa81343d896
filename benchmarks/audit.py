"""Audits, rebuilds and billing reads on two sizes of ledger. docs/performance.md has the method."""

import argparse
import asyncio
import json
import os
import random
import statistics
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import aiohttp
import psutil
import uvloop

from benchmarks import systems
from benchmarks.bare_read import WAYS
from benchmarks.scale import in_turns
from services.local_servers.nats import private_nats
from services.local_servers.postgres import private_postgres
from services.store.connecting import connect
from services.store.topology import apply_streams
from tests.domain.books import Books
from tests.support.exports import chained
from tests.support.processes import LETOPIS, ROOT, environment, serving
from tests.support.site import auditor_url
from tests.support.workspace import SECRET, Workspace

USERS, DEPARTMENTS = 1000, 20
LEVELS = [("low", "small", "1"), ("mid", "medium", "1.1"), ("pro", "large", "9.24")]
EXPECTED = "Nats-Expected-Last-Subject-Sequence"  # it is stored with each commit
SPAN = timedelta(days=29)


def month(charges, start):
    """The decisions of one window, in which each call is held and charged before the next."""
    chance, books = random.Random(charges), Books(now=start)
    books.subscribe(charges * 2000, start).purchase(10**12)
    for number in range(charges):
        books.now, user = start + SPAN * number / charges, chance.randrange(USERS)
        level, model, multiplier = chance.choices(LEVELS, [7, 2, 1])[0]
        prompt, request_id = chance.randrange(100, 2200), str(uuid.UUID(bytes=chance.randbytes(16)))
        payer = {"user_id": f"user-{user}", "department_id": f"department-{user % DEPARTMENTS}"}
        payer |= {"id": chance.randbytes(12).hex(), "level": level, "model": model}
        hold = books.hold(prompt, 4096, multiplier, request_id, conversation_id=request_id, **payer)
        charged = books.charge(hold, prompt, chance.randrange(400))
        if number % 5000 == 2500:
            books.refund(charged)
        yield from books.decisions
        books.decisions.clear()


async def load(folder, commits):
    async with systems.unsynced_nats(folder) as url, connect(url) as broker:
        await apply_streams(broker)
        for number, data in enumerate(commits):
            publish = broker.client.publish if number % 2000 else broker.publish
            await publish("ai.ledger.acme", data, headers={EXPECTED: str(number)})
        while (await broker.last_sequences("LEDGER"))["LEDGER"] <= number:
            await asyncio.sleep(0.1)


def timed(command, variables, output):
    """The seconds from its start to its exit, and its peak resident megabytes."""
    began, peak_mb = time.perf_counter(), 0
    with output.open("wb") as out, tempfile.TemporaryFile() as err:
        process = psutil.Popen(
            command, env=environment(variables), stdout=out, stderr=err, cwd=ROOT
        )
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            # The peak that `wait4` gives would count this process too, from before the exec.
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_mb = (
                int(status.partition("VmHWM:")[2].split()[0]) / 1e3
                if "VmHWM" in status
                else peak_mb
            )
            time.sleep(0.02)
        err.seek(0)
        assert process.wait() == 0, err.read()
    return time.perf_counter() - began, peak_mb


async def open_ledger(stack, folder, charges, start):
    print(f"Writing {charges:,} charges", file=sys.stderr)
    await load(folder, chained(month(charges, start)))
    nats = await stack.enter_async_context(private_nats(folder))
    postgres = await stack.enter_async_context(private_postgres(folder))
    secrets = {"SERVER_SECRET": SECRET, "MASTER_KEY": SECRET}
    return {"NATS_URL": nats.url, "DATABASE_URL": postgres.url} | secrets


def time_commands(folder, variables, charges, rounds):
    ledger_only, audit = {"NATS_URL": auditor_url(folder)}, [*LETOPIS, "audit"]
    bare = [sys.executable, "-m", "benchmarks.bare_read", variables["NATS_URL"]]
    statement = [*audit, "statement", "--workspace", "acme", "--format"]
    compared = {
        "ordered": ([*bare, "ordered"], {}),
        "verify": ([*audit, "verify", "--ledger-only", "--format", "json"], variables),
        "rebuild": ([*LETOPIS, "rebuild"], variables),
    }
    others = {
        "pull": ([*bare, "pull"], {}),
        "export": ([*audit, "export", "--workspace", "acme"], variables),
        "verify, as the auditor's user": ([*audit, "verify"], ledger_only),
        "verify --file": ([*audit, "verify", "--file", folder / "export"], {}),
        "the same, with the projections": (
            [*audit, "verify"],
            ledger_only | {"DATABASE_URL": variables["DATABASE_URL"]},
        ),
        "statement --format csv": ([*statement, "csv"], variables),
    }
    runs = defaultdict(list)
    for name, (command, its_variables) in [*compared.items()] * rounds + [*others.items()]:
        runs[name].append(timed(command, its_variables, folder / name))
        print(f"{charges:,} {name}: {runs[name][-1][0]:.1f} s", file=sys.stderr)
    assert json.loads((folder / "verify").read_text())["ledgers"][0]["charges"] == charges
    return {
        name: (statistics.median(s for s, _ in results), max(mb for _, mb in results))
        for name, results in runs.items()
    }


def reads(start):
    def shown(moment):
        return moment.isoformat().replace("+00:00", "Z")

    middle, days = shown(start + SPAN / 2), start.replace(hour=0, minute=0, second=0, microsecond=0)
    whole_days = f"from={shown(days)}&to={shown(days + timedelta(31))}"
    any_times = f"from={shown(start + timedelta(0.3))}&to={shown(start + SPAN - timedelta(0.3))}"
    paths = {"window": "window", "window?at": f"window?at={middle}", "charges": "charges"}
    paths |= {"charges?to": f"charges?to={middle}", "charges?userId": "charges?userId=user-7"}
    for grouping in ("day", "level", "department", "user"):
        paths[f"usage?groupBy={grouping}"] = f"usage?groupBy={grouping}&{whole_days}"
        paths[f"usage?groupBy={grouping}, any times"] = f"usage?groupBy={grouping}&{any_times}"
    return paths | {"usage?userId": "usage?userId=user-7", "ledger": "ledger?cursor=1000"}


async def main(size, rounds):
    start, sizes = datetime.now(UTC) - SPAN, (size, size * 10)
    commands, spaces = [], []
    async with AsyncExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        http = await stack.enter_async_context(aiohttp.ClientSession())
        sites = [(root / str(n), await open_ledger(stack, root / str(n), n, start)) for n in sizes]
        for (folder, variables), charges in zip(sites, sizes, strict=True):
            commands.append(time_commands(folder, variables, charges, rounds))
        for folder, variables in sites:
            replica = await stack.enter_async_context(serving(folder, MODE="api", **variables))
            spaces.append(Workspace(http, lambda url=replica.url: url, name="acme"))

        print(f"| | {sizes[0]:,} | Speed | MB | {sizes[1]:,} | Speed | MB |\n|{'---|' * 7}")
        for name in commands[0]:
            cells = [
                f"{of[name][0]:.1f} s | {min(of[way][0] for way in WAYS) / of[name][0]:.2f} "
                f"| {of[name][1]:.0f}"
                for of in commands
            ]
            print(f"| {name} | {' | '.join(cells)} |")
        print(f"\n| In ms | {sizes[0]:,} | {sizes[1]:,} | Ratio |\n|{'---|' * 4}")
        for name, path in reads(start).items():
            small, large = await in_turns([partial(ws.get, f"/api/v1/{path}") for ws in spaces])
            print(f"| {name} | {small:.1f} | {large:.1f} | {large / small:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    uvloop.run(main(arguments.size, arguments.rounds))
