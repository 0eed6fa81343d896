"""POST /love/send_raw: a chunk becomes a request, once, and its placeholder goes out."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from litestar import post
from litestar.openapi import spec
from msgspec.structs import replace

from domain.base import Address
from domain.conversation.events import Chunk, ConversationEvent, Question
from domain.conversation.state import Conversation
from domain.errors import Refusal
from domain.ledger.usage import billed
from domain.levels import Level
from domain.meetings import meeting as meetings
from domain.meetings import segments
from domain.meetings.meeting import Details
from domain.meetings.segments import Segment
from projections.meetings import SEGMENTS
from services.api.meetings.headers import DESCRIPTIONS, place_of
from services.api.session import HttpRequest, Session, read_body
from services.api.waiters import APPLY_TIMEOUT_S
from services.calls.opening import accepting, find_asker, start_if_next
from services.calls.transcripts import send_pending
from services.contracts.documents import ChunkAccepted
from services.store import inbox
from services.store.lookups import Lookup, look_up
from services.store.reader import Head

if TYPE_CHECKING:
    from services.audio import Measured

MAX_CHUNK_BYTES = 25_000_000  # what OpenAI takes


@dataclass
class _TakesAudio(spec.Operation):
    def __post_init__(self) -> None:
        text = spec.Schema(type=spec.OpenAPIType.STRING)
        content = {kind: spec.OpenAPIMediaType(text) for kind in ("audio/wav", "audio/ogg")}
        self.request_body = spec.RequestBody(content, required=True)
        self.parameters = [
            spec.Parameter(name, "header", text, description, required=True)
            for name, description in DESCRIPTIONS.items()
        ]


@post(
    "/love/send_raw",
    status_code=202,
    request_max_body_size=MAX_CHUNK_BYTES,
    operation_class=_TakesAudio,
)
async def post_chunk(request: HttpRequest, session: Session) -> ChunkAccepted:
    """Takes one speaker's chunk of WAV or Ogg/Opus, and answers once it is durable."""
    session.require("platform")
    store, workspace, asr = session.store, session.workspace, session.backend.config.asr
    meeting_id, user_id, start, end = place_of(request.headers, workspace)
    data = await read_body(request, MAX_CHUNK_BYTES)
    if asr is None:
        raise Refusal("feature_disabled", "The configuration has no `asr` section.")
    details = await _details(session, meeting := Address(workspace, meeting_id))
    measured = await asyncio.to_thread(_measure, data)
    address = meetings.conversation_of(meeting)
    segment_id = segments.segment_id(meeting, user_id, start, end)
    asker, lookup = await asyncio.gather(
        find_asker(store, Address(workspace, user_id), details.space_id),
        look_up(store, SEGMENTS, address, segment_id),
    )
    level, fingerprint = (
        asr.levels().choose(asker.settings.asr_level),
        asker.key.fingerprint(measured.digest),
    )
    chunk = Chunk(start, end, measured.duration_seconds, measured.format, fingerprint, None)

    head = await store.conversations.latest(address)
    if not segments.is_repeat(segment := await _current(lookup, head), fingerprint):
        request_id = segments.next_request_id(segment_id, segment)
        if not measured.is_silent:
            await _require_tokens(session, request_id, head.state, chunk, level)
            stored = await store.audio.put(workspace, asker.key, _whole(data))
            chunk = replace(chunk, audio_id=stored.id)
        question = asker.question("transcription", request_id, address.key, asr, level)
        question = replace(question, meeting_id=meeting_id, chunk=chunk, language=details.language)
        segment, head = await _accept(session, lookup, question)
    assert segment
    # After a repeat too, whose first handler may have died before this.
    if waiting := head.state.open.get(segment.request_id):
        await send_pending(store, workspace, waiting.question)
        await start_if_next(store, head, segment.request_id, is_repeat=True)
    return ChunkAccepted(segment_id, segment.request_id)


def _measure(data: bytes) -> "Measured":
    from services.audio import measure

    return measure(data)


async def _whole(data: bytes) -> AsyncIterator[bytes]:
    yield data


async def _details(session: Session, address: Address) -> Details:
    store = session.store
    if not (meeting := (await store.meetings.latest(address)).state).started_at:
        # Its start may have been published a moment ago.
        await inbox.until_taken(store.broker, address.workspace, APPLY_TIMEOUT_S)
        if not (meeting := (await store.meetings.latest(address)).state).started_at:
            raise meetings.unknown(address.key)
    return meeting.details


async def _require_tokens(
    session: Session, request_id: str, state: Conversation, chunk: Chunk, level: Level
) -> None:
    """For the meeting's waiting chunks too, so that the one too many is refused, not dropped."""
    chunks = [chunk, *(each.question.chunk for each in state.open.values())]
    spoken = [each for each in chunks if each and (each is chunk or each.audio_id)]
    least = sum([billed(each.duration_seconds, level.token_multiplier) for each in spoken])
    await session.backend.settlement.require_tokens(session.workspace, request_id, least)


async def _current(lookup: Lookup[Segment], head: Head[Conversation]) -> Segment | None:
    segment = await lookup.at(head)
    # The commit in the making may hold its request already.
    waiting = head.state.open.get(segments.next_request_id(lookup.key, segment))
    return segments.begun(waiting.question, 0) if waiting else segment


async def _accept(
    session: Session, lookup: Lookup[Segment], question: Question
) -> tuple[Segment | None, Head[Conversation]]:
    """Deletes the audio that is then of no use: its own, or that of a try which has failed."""
    store, chunk, earlier = session.store, question.chunk, None
    assert chunk

    async def decide(head: Head[Conversation]) -> list[ConversationEvent]:
        nonlocal earlier, question
        if segments.is_repeat(earlier := await _current(lookup, head), chunk.fingerprint):
            return []
        request_id = segments.next_request_id(lookup.key, earlier)
        question = replace(question, request_id=request_id, message_id=request_id)
        return accepting(head, question)

    address = Address(session.workspace, question.conversation_id)
    try:
        events, head = await store.conversations.execute_on_head(address, decide)
    except Refusal:
        await store.audio.delete(session.workspace, chunk.audio_id)
        raise
    if not events:
        await store.audio.delete(session.workspace, chunk.audio_id)
        return earlier, head
    if earlier:
        await store.audio.delete(session.workspace, earlier.chunk.audio_id)
    return segments.begun(question, 0), head
