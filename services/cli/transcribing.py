"""`letopis transcribe`: sends a recording as a meeting of one speaker, and prints its minutes."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any, BinaryIO
from urllib.parse import quote
from uuid import uuid4

import aiohttp
import msgspec

from domain.errors import Refusal
from services import audio
from services.cli.calling import Answer, claim_of, printable, read, session_with
from services.cli.progress import showing_progress
from services.contracts.documents import (
    ChunkAccepted,
    Gap,
    MeetingChange,
    MeetingMinutes,
    MeetingStatus,
    Segment,
    SummaryAccepted,
    SummaryWanted,
)
from services.contracts.resources import AIRequest

CHUNK_S = 30  # what Whisper hears at once
MOST_PENDING = 8  # or the last chunks of a long recording would wait past their deadline
POLL_S = 0.1
PATIENCE_S = 30  # with a Letopis that is restarting or busy


@dataclass(frozen=True)
class Recording:
    file: BinaryIO
    speaker: str
    language: str | None
    space_id: str | None


async def transcribe(url: str, token: str, recording: Recording, *, with_summary: bool) -> bool:
    """Returns whether all went well. What was transcribed is printed even if not."""
    try:
        seconds = audio.claimed_seconds(recording.file)
        async with session_with(url, token) as http:
            meeting = _Meeting(http, url, claim_of(token, "workspace"))
            change = MeetingChange(meeting.id, recording.space_id, recording.language)
            await meeting.start(change)
            try:
                with showing_progress("Transcribing") as progress:
                    await _send(
                        meeting, recording, lambda s: progress("audio", int(s), int(seconds))
                    )
            finally:
                await meeting.post("/love/disconnect", change, MeetingStatus)
                is_whole = await _print_minutes(meeting)
            if with_summary:
                print(f"\n{printable(await _summary(meeting))}")
    except Refusal as refusal:
        print(f"{refusal.failure.code}: {refusal}", file=sys.stderr)
        return False
    return is_whole


class _Meeting:
    def __init__(self, http: aiohttp.ClientSession, url: str, workspace: str) -> None:
        self.id = f"recording-{uuid4()}"
        self._http, self._url, self._workspace = http, url, workspace
        self._has_begun = False

    async def start(self, change: MeetingChange) -> None:
        await self.post("/love/connect", change, MeetingStatus)
        self._has_begun = True

    async def post(self, path: str, body: object, kind: type[Answer]) -> Answer:
        return await self.call("POST", path, kind, data=msgspec.json.encode(body))

    async def send(self, speaker: str, piece: audio.Piece) -> None:
        headers = {
            "Content-Type": "audio/wav",
            "X-Room-Name": f"{self._workspace}_{self.id}",
            "X-Participant": quote(speaker, safe="", errors="replace"),
            "X-Start-Time": f"{piece.start:.3f}",
            "X-End-Time": f"{piece.end:.3f}",
        }
        body = aiohttp.BytesPayload(piece.wav)
        await self.call("POST", "/love/send_raw", ChunkAccepted, data=body, headers=headers)

    async def minutes(self, query: str = "limit=1") -> MeetingMinutes:
        return await self.call("GET", f"/api/v1/meetings/{self.id}?{query}", MeetingMinutes)

    async def call(self, method: str, path: str, kind: type[Answer], **options: Any) -> Answer:
        until = monotonic() + PATIENCE_S * self._has_begun
        while True:
            is_last = monotonic() >= until
            try:
                return await read(
                    await self._http.request(method, self._url + path, **options), kind
                )
            except Refusal as refusal:
                if is_last or refusal.failure.code not in ("unavailable", "too_many_requests"):
                    raise
            except aiohttp.ClientError:
                if is_last:
                    raise
            await asyncio.sleep(1)


async def _send(meeting: _Meeting, recording: Recording, show: Callable[[float], None]) -> None:
    ends = [0.0]

    async def until_pending(most: int) -> None:
        while True:
            pending = (await meeting.minutes()).pending
            show(ends[-1 - pending])
            if pending <= most:
                return
            await asyncio.sleep(POLL_S)

    try:
        for piece in audio.pieces(recording.file, CHUNK_S):
            await meeting.send(recording.speaker, piece)
            ends.append(piece.end)
            if len(ends) % (MOST_PENDING // 2) == 0:
                await until_pending(MOST_PENDING // 2)
    except Refusal:
        await until_pending(0)
        raise
    if len(ends) == 1:
        raise Refusal("empty_audio", "The file holds no samples.")
    await until_pending(0)


async def _print_minutes(meeting: _Meeting) -> bool:
    is_whole, lines = True, 0
    async for each in _spoken(meeting):
        minutes, second = divmod(int(each.start), 60)
        time, lines = f"[{minutes // 60:02}:{minutes % 60:02}:{second:02}]", lines + 1
        if isinstance(each, Segment):
            print(printable(f"{time} {each.name}: {' '.join(each.text.split())}"))
        else:
            is_whole, cause = False, each.error.message if each.error else "It is pending."
            print(f"{time} is not transcribed. {cause}", file=sys.stderr)
    print(
        f"{'' if lines else 'No speech was heard. '}The meeting's id is {meeting.id}.",
        file=sys.stderr,
    )
    return is_whole


async def _spoken(meeting: _Meeting) -> AsyncIterator[Segment | Gap]:
    query: str | None = "limit=1000"
    while query:
        page = await meeting.minutes(query)
        spoken: list[Segment | Gap] = [*page.segments, *page.gaps]
        for each in sorted(spoken, key=lambda each: each.start):
            yield each
        query = page.next and f"limit=1000&cursor={page.next}"


async def _summary(meeting: _Meeting) -> str:
    """The one that a finished meeting gets by itself, so that it is not paid for twice."""
    while (minutes := await meeting.minutes()).summary_due:
        await asyncio.sleep(POLL_S)
    if (request_id := minutes.summary_request_id) is None:
        wanted = SummaryWanted(meeting_id=meeting.id)
        request_id = (await meeting.post("/summarize", wanted, SummaryAccepted)).request_id
    while not (
        request := await meeting.call("GET", f"/api/v1/requests/{request_id}", AIRequest)
    ).finished_at:
        await asyncio.sleep(POLL_S)
    if request.error:
        raise Refusal(request.error.code, request.error.message)
    return request.reply.text if request.reply else ""
