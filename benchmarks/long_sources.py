"""Meetings, recordings and translations at one size and at ten times that."""

import asyncio
import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import aiohttp
import numpy
import soundfile
import uvloop

from benchmarks import systems
from benchmarks.instant_provider import TOKENS
from benchmarks.scale import in_turns, timed_ms
from tests.support.meetings import Meeting
from tests.support.processes import run
from tests.support.speech import encoded, tone
from tests.support.workspace import Workspace, event

SEGMENT_S = 5
CONTEXTS = 128_000, 8000
SENTENCE = "The report number {0} for the last quarter is {1}, and was approved on Friday."


def paragraph(n):
    before, after = SENTENCE.format(n, "|").split("|")
    link = {"type": "text", "text": "here", "marks": [{"type": "link", "attrs": {"href": "/r"}}]}
    nodes = [{"type": "text", "text": before}, link, {"type": "text", "text": after}]
    return {"type": "paragraph", "content": nodes}


DOCUMENTS = {
    "text": lambda count: "\n".join(SENTENCE.format(n, "here") for n in range(count * 3)),
    "markdown": lambda count: "\n".join(
        "- " + SENTENCE.format(n, "[here](/r)") for n in range(count * 3)
    ),
    "html": lambda count: "".join(
        f"<p>{SENTENCE.format(n, '<a href=/r>here</a>')}</p>" for n in range(count * 2)
    ),
    "markup": lambda count: json.dumps({"type": "doc", "content": [*map(paragraph, range(count))]}),
}


async def hold(meeting, hours):
    """Short chunks stand for long ones, as only their text is of use here."""
    sound, starts = encoded(tone(0.2)), iter(range(0, hours * 3600, SEGMENT_S))

    async def send():
        for start in starts:
            await meeting.send(sound + b"MINUTE %d;" % (start // 60), start, f"user-{start % 7}")

    await asyncio.gather(*(send() for _ in range(8)))
    assert len((await meeting.minutes())["segments"]) == hours * 3600 // SEGMENT_S


async def summarise(letopis, meeting, hours):
    """Gives its calls, and how far the process grew."""
    ws, before = meeting.ws, letopis.process.memory_info().rss
    request_id, peak = (
        (await ws.call("POST", "/summarize", {"meetingId": meeting.id})).json["requestId"],
        before,
    )

    async def follow():
        return [data async for _, data in ws.stream(request_id)][-1]

    following = asyncio.create_task(follow())
    while not (await asyncio.wait([following], timeout=0.01))[0]:
        peak = max(peak, letopis.process.memory_info().rss)
    text = following.result()["reply"]["text"]
    assert f"m0-m{hours * 60 - 1} " in text, text
    assert "GAP" not in text, text
    return following.result()["billedTokens"] // TOKENS, (peak - before) / 1e6


def record(path, minutes):
    with soundfile.SoundFile(path, "w", 16_000, 1) as file:
        for _ in range(minutes * 12):
            file.write(numpy.concatenate([tone(4.5), tone(0.5, volume=0)]))


async def main():
    rows = {}

    def note(name, *values):
        rows.setdefault(name, []).extend(values)

    with tempfile.TemporaryDirectory() as name:
        async with (
            systems.instant_provider(folder := Path(name), 0, "meeting_provider") as provider,
            aiohttp.ClientSession(read_bufsize=2**22) as http,
        ):
            ws = Workspace(http, lambda: letopis.url)
            meetings = {hours: Meeting(ws) for hours in (1, 10)}
            async with systems.letopis(folder, provider) as letopis:
                await ws.apply(event("tokens.purchased", tokens=10**12))
                await ws.apply(event("settings.changed", meetingSummary=False))
                for hours, meeting in meetings.items():
                    await meeting.connect()
                    note("Taking in a meeting", await timed_ms(partial(hold, meeting, hours)))
                reads = [partial(ws.get, meeting.path) for meeting in meetings.values()]
                note("Reading its minutes", *await in_turns(reads, 9))

                async def transcribe(path):
                    done = await run(
                        "transcribe", "--workspace", ws.name, path, **letopis.variables
                    )
                    assert done.status == 0, done.err

                for minutes in (6, 60):
                    record(path := str(folder / "recording.wav"), minutes)
                    note("`letopis transcribe`", await timed_ms(partial(transcribe, path)))

                async def translate(format, text):
                    body = {"text": text, "lang": "de", "format": format}
                    translated = (await ws.call("POST", "/translate", body)).json["text"]
                    assert translated.count("FRIDAY") == text.count("Friday")

                for format, make in DOCUMENTS.items():
                    for count in (100, 1000):  # each text is new, or its parsing would be cached
                        times = [
                            await timed_ms(partial(translate, format, make(count + n)))
                            for n in range(3)
                        ]
                        note(f"Translating `{format}`", statistics.median(times))

            for context in CONTEXTS:
                for hours, meeting in meetings.items():
                    async with systems.letopis(
                        folder, provider, OPENAI_MAX_CONTEXT_TOKENS=context
                    ) as letopis:
                        await letopis.until_idle()
                        runs = []
                        for _ in range(3):
                            began = time.perf_counter()
                            runs.append(
                                (
                                    *await summarise(letopis, meeting, hours),
                                    time.perf_counter() - began,
                                )
                            )
                    calls, grown_mb, seconds = zip(*runs, strict=True)
                    note(
                        f"Its summary, in a context of {context:,}",
                        statistics.median(seconds) * 1000,
                    )
                    note(f"Calls, at {context:,}", calls[0])
                    note(f"The process's growth in MB, at {context:,}", grown_mb[0])

    print("| In ms | Usual | Ten times | Ratio |\n|---|---|---|---|")
    for name, (usual, tenfold) in rows.items():
        ratio = f"{tenfold / usual:.1f}" if usual else ""
        print(
            f"| {name} | {usual:,.{int(usual < 10)}f} | {tenfold:,.{int(usual < 10)}f} | {ratio} |"
        )


if __name__ == "__main__":
    uvloop.run(main())
