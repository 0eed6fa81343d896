"""Each route and command at one size and at ten times that. docs/performance.md has the method."""

import argparse
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
import uvloop

from benchmarks import systems
from tests.support.processes import run
from tests.support.workspace import Workspace, channel, direct, event, mention, unique

RUSSIAN = "Подскажите, где лежит отчёт за прошлый квартал и кто его согласовал? "
THREAD = {"conversationId": "long", "threadId": "root"}


async def timed_ms(action, times=1):
    durations = []
    for _ in range(times):
        began = time.perf_counter()
        await action()
        durations.append((time.perf_counter() - began) * 1000)
    return statistics.median(durations)


async def in_turns(actions, times=61):
    """The median time of each, taken in turns so that the machine's drift touches them alike."""
    rounds = [[await timed_ms(action) for action in actions] for _ in range(times)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


async def apply_all(ws, events):
    for first in range(0, len(events), 500):
        await ws.apply(*events[first : first + 500])
    await ws.get("/readyz")


async def measure(provider, http, size):
    """`size` is the count of messages in one channel; a fifth as many questions are charged."""
    yesterday, times = (datetime.now(UTC) - timedelta(days=1)).isoformat(), {}
    messages = [channel(RUSSIAN, f"user-{n % 50}", at=yesterday) for n in range(size)]
    questions = [
        direct(RUSSIAN, f"user-{n % 50}", conversationId=unique()) for n in range(size // 5)
    ]
    ws = Workspace(http, lambda: letopis.url)

    def long_text():
        return " ".join(f"{RUSSIAN}{unique()}" for _ in range(size // 100))

    async def complete(text):
        body = {"model": "low", "messages": [{"role": "user", "content": text}]}
        assert (await ws.call("POST", "/v1/chat/completions", body)).status == 200

    with tempfile.TemporaryDirectory() as folder:
        async with systems.letopis(Path(folder), provider) as letopis:
            await ws.apply(event("tokens.purchased", tokens=10**12))
            times["Taking in a channel's messages"] = await timed_ms(
                lambda: apply_all(ws, messages)
            )
            times["Answering the questions"] = await timed_ms(lambda: apply_all(ws, questions))
            times["`letopis rebuild`"] = await timed_ms(lambda: run("rebuild", **letopis.variables))
            letopis.sample_memory()
            times["Letopis's memory, in MB"] = letopis.largest_by_name()["python"]

        began = time.perf_counter()
        async with systems.letopis(Path(folder), provider) as letopis:
            times["Start to ready"] = (time.perf_counter() - began) * 1000
            await letopis.until_idle()
            await ws.apply(direct())
            for name, action, repeats in [
                ("The first reply in that channel", lambda: ws.apply(mention(RUSSIAN)), 1),
                ("Later replies there", lambda: ws.apply(mention(RUSSIAN)), 15),
                ("A repeat of the oldest event", lambda: ws.apply(messages[0]), 15),
                ("A long completion", lambda: complete(long_text()), 5),
                ("A long question", lambda: ws.apply(direct(long_text(), unique())), 5),
            ]:
                times[name] = await timed_ms(action, repeats)
            await apply_all(ws, [channel(RUSSIAN * 9, **THREAD) for _ in range(size // 5)])
            for name, repeats in [("A long thread, summarised", 1), ("Later replies in it", 15)]:
                times[name] = await timed_ms(lambda: ws.apply(mention(RUSSIAN, **THREAD)), repeats)
            reasons = await ws.items("/api/v1/usage?groupBy=reason")
            [calls] = [each["charges"] for each in reasons if each["key"] == "compaction"]
            times["The calls that summarised it"] = calls
            for path in (
                "window",
                "charges",
                "requests",
                "requests?userId=user-7&limit=5",
                f"requests?to={yesterday[:19]}Z",
                "conversations/general/messages",
            ):
                name = f"`GET /{path.partition('=')[0]}`"
                times[name] = await timed_ms(lambda path=path: ws.get(f"/api/v1/{path}"), 25)
    return times


async def main(size):
    with tempfile.TemporaryDirectory() as folder:
        async with (
            systems.instant_provider(Path(folder)) as provider,
            aiohttp.ClientSession() as http,
        ):
            usual, tenfold = [await measure(provider, http, each) for each in (size, size * 10)]
    print(f"| In ms | {size:,} | {size * 10:,} | Ratio |\n|---|---|---|---|")
    for name, value in usual.items():
        print(f"| {name} | {value:,.0f} | {tenfold[name]:,.0f} | {tenfold[name] / value:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=5000)
    uvloop.run(main(parser.parse_args().size))
