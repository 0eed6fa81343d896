"""`letopis transcribe`: sends a recording as a meeting of one speaker, and prints its minutes."""

import asyncio
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from time import monotonic
from typing import Any, BinaryIO
from urllib.parse import quote
from uuid import uuid4

import aiohttp
import msgspec

from domain.errors import Refusal
from services import audio
from services.cli.calling import claim_of, printable, read, session_with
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
BATCH = 4  # of chunks: sent all at once, the last of a long recording would wait past its deadline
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
            await meeting.start(MeetingChange(meeting.id, recording.space_id, recording.language))
            print(f"The meeting's id is {meeting.id}.", file=sys.stderr)
            is_sent = await _send(meeting, recording, seconds)
            finish = MeetingChange(meeting.id, meeting_summary=with_summary and is_sent)
            await meeting.post("/love/disconnect", finish, MeetingStatus)
            is_whole = await _print_minutes(meeting)
            if finish.meeting_summary:
                print(f"\n{printable(await _summary(meeting))}")
    except Refusal as refusal:
        _complain(refusal)
        return False
    return is_sent and is_whole


class _Meeting:
    def __init__(self, http: aiohttp.ClientSession, url: str, workspace: str) -> None:
        self.id = f"recording-{uuid4()}"
        self._http, self._url, self._workspace = http, url, workspace
        self._has_begun = False

    async def start(self, change: MeetingChange) -> None:
        await self.post("/love/connect", change, MeetingStatus)
        self._has_begun = True

    async def post[Answer](self, path: str, body: object, kind: type[Answer]) -> Answer:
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

    async def call[Answer](
        self, method: str, path: str, kind: type[Answer], **options: Any
    ) -> Answer:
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


async def _send(meeting: _Meeting, recording: Recording, seconds: float | None) -> bool:
    """Returns whether all of it was taken, once what was has been transcribed."""
    ends, refusal = [0.0], None

    async def until_pending(most: int) -> None:
        while (pending := (await meeting.minutes()).pending) > most:
            progress("audio", int(ends[-1 - pending]), int(seconds) if seconds else None)
            await asyncio.sleep(POLL_S)

    with showing_progress("Transcribing") as progress:
        try:
            for piece in audio.pieces(recording.file, CHUNK_S):
                await meeting.send(recording.speaker, piece)
                ends.append(piece.end)
                if len(ends) % BATCH == 0:
                    await until_pending(BATCH)
                    progress("audio", int(ends[-BATCH]), int(seconds) if seconds else None)
            audio.require_all_read(recording.file)
        except Refusal as refused:
            refusal = refused
        except asyncio.CancelledError:  # Ctrl-C
            _complain(Refusal("cancelled", "What was sent is still transcribed."), ends[-1])
            raise
        await until_pending(0)
    if refusal:
        _complain(refusal, ends[-1])
    return refusal is None


def _complain(refusal: Refusal, unsent_from: float | None = None) -> None:
    rest = "" if unsent_from is None else f" Nothing from {_clock(unsent_from)} on was sent."
    print(f"{refusal.failure.code}: {refusal}{rest}", file=sys.stderr)


def _clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    return f"[{minutes // 60:02}:{minutes % 60:02}:{second:02}]"


async def _print_minutes(meeting: _Meeting) -> bool:
    """Returns whether they have no gap."""
    is_whole, is_empty = True, True
    async for each in _spoken(meeting):
        is_empty = False
        if isinstance(each, Segment):
            print(printable(f"{_clock(each.start)} {each.name}: {' '.join(each.text.split())}"))
        else:
            is_whole = False
            cause = each.error.message if each.error else "It is pending."
            print(f"{_clock(each.start)} is not transcribed. {cause}", file=sys.stderr)
    if is_empty:
        print("No speech was heard.", file=sys.stderr)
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
    """The one that a finished meeting gets by itself. Where it gets none, asking tells why."""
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
        raise Refusal.of(request.error)
    return request.reply.text if request.reply else ""
