"""Chat's latency while many speak at once, in real time. docs/performance.md has the method."""

import argparse
import asyncio
import statistics
import tempfile
import time
from datetime import datetime
from pathlib import Path

import aiohttp
import numpy
import uvloop

from benchmarks import systems
from benchmarks.clients import Talker, by_event
from tests.support.meetings import Meeting
from tests.support.speech import OPUS, WAV, encoded, tone
from tests.support.workspace import Workspace, event, unique

HEARING_S = 0.5
CHAT_PAUSE_S = 0.05
SOUNDS = {"WAV, 16 kHz": (16_000, WAV), "Opus, 48 kHz": (48_000, OPUS)}


async def chat_median_ms(ask, ws, seconds):
    user, latencies, began = unique("user"), [], time.perf_counter()
    headers = {"Authorization": f"Bearer {ws.token('platform', 'platform')}"}
    while (asked_at := time.perf_counter()) - began < seconds:
        await ask(Talker(ws, user, headers, len(latencies)))
        latencies.append(time.perf_counter() - asked_at)
        await asyncio.sleep(CHAT_PAUSE_S)
    return statistics.median(latencies) * 1000


async def speak(meeting, data, speakers, chunk_s, seconds):
    """Each chunk goes at its time, whether or not the earlier ones have been taken."""
    began, count = time.perf_counter(), int(seconds / chunk_s * speakers)
    async with asyncio.TaskGroup() as tasks:
        for number in range(count):
            start = number * chunk_s / speakers
            await asyncio.sleep(began + start - time.perf_counter())
            tasks.create_task(meeting.send(data, start, f"speaker-{number % speakers}"))
    assert len((await meeting.minutes())["segments"]) == count
    return count


async def delays_ms(ws, count):
    """From acceptance to text, less the provider's own time: in the first and the last fifth."""
    requests = (await ws.get(f"/api/v1/requests?kind=transcription&limit={count}"))["items"][::-1]
    times = [
        [datetime.fromisoformat(r[at]) for at in ("createdAt", "finishedAt")] for r in requests
    ]
    delays = [((end - start).total_seconds() - HEARING_S) * 1000 for start, end in times]
    return (
        statistics.median(delays[: count // 5]),
        statistics.median(delays[-count // 5 :]),
        max(delays),
    )


async def main(speakers, chunk_s, seconds, rounds):
    with tempfile.TemporaryDirectory() as folder:
        async with (
            systems.instant_provider(Path(folder), HEARING_S, "meeting_provider") as provider,
            systems.letopis(Path(folder), provider) as letopis,
            aiohttp.ClientSession() as http,
        ):
            ws = Workspace(http, lambda: letopis.url)
            await ws.apply(event("tokens.purchased", tokens=10**12))
            ask, rows = by_event(http, letopis), {name: [] for name in SOUNDS}
            await chat_median_ms(ask, ws, 3)
            for name, (rate, kind) in list(SOUNDS.items()) * rounds:
                hiss = numpy.random.default_rng(0).normal(0, 0.05, (round(chunk_s * rate), 1))
                data, meeting = (
                    encoded(tone(chunk_s, rate) + hiss, rate, kind),
                    await Meeting(ws).connect(),
                )
                before = await chat_median_ms(ask, ws, seconds / 4)
                during, count = await asyncio.gather(
                    chat_median_ms(ask, ws, seconds),
                    speak(meeting, data, speakers, chunk_s, seconds),
                )
                alone = (before + await chat_median_ms(ask, ws, seconds / 4)) / 2
                rows[name].append((alone, during, during / alone, *await delays_ms(ws, count)))
            letopis.sample_memory()

    print("| In ms | Chat alone | With speakers | Ratio (range) | First delays | Last | Longest |")
    print("|---|---|---|---|---|---|---|")
    for name, found in rows.items():
        *_, ratios, _, _, longest = columns = list(zip(*found, strict=True))
        alone, during, ratio, first, last, _ = map(statistics.median, columns)
        print(
            f"| {name} | {alone:.1f} | {during:.1f} | {ratio:.2f} ({min(ratios):.2f} to "
            f"{max(ratios):.2f}) | {first:.0f} | {last:.0f} | {max(longest):.0f} |"
        )
    print(f"Resident MB at the end: {letopis.largest_by_name()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speakers", type=int, default=50)
    parser.add_argument("--chunk-seconds", type=float, default=3)
    parser.add_argument("--seconds", type=float, default=45)
    parser.add_argument("--rounds", type=int, default=3)
    uvloop.run(main(*vars(parser.parse_args()).values()))
