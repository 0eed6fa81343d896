"""Takes in a chunk of audio: it becomes a request, once, and its placeholder goes out."""

import asyncio
from collections.abc import AsyncIterator
from typing import NamedTuple

from msgspec.structs import replace

from domain.base import Address, Recorded
from domain.conversation.events import Chunk, ConversationEvent, Question, RequestAccepted
from domain.conversation.state import Conversation
from domain.errors import Refusal
from domain.ledger.usage import billed
from domain.levels import Level
from domain.meetings import meeting as meetings
from domain.meetings import segments
from domain.meetings.meeting import Details
from domain.meetings.segments import Segment
from projections.meetings import SEGMENTS
from services.calls.opening import accepting, find_asker, start_if_next
from services.calls.settlement import Settlement
from services.calls.transcripts import send_pending
from services.settings.config import Config
from services.store import inbox
from services.store.heads import Head
from services.store.lookups import Lookup, look_up
from services.store.store import Store
lazy from services.audio import measure

START_PATIENCE_S = 30


class Place(NamedTuple):
    meeting_id: str
    user_id: str
    start: float
    end: float


class Chunks:
    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self._asr = config.asr
        self._backlog = config.limits.backlog
        self._settlement = Settlement(store, config.billing)

    async def take(self, workspace: str, place: Place, data: bytes) -> str:
        """Returns the id of its request."""
        store, meeting = self._store, Address(workspace, place.meeting_id)
        if self._asr is None:
            raise Refusal("feature_disabled", "The configuration has no `asr` section.")
        details = await self._details(meeting)
        measured = await asyncio.to_thread(lambda: measure(data))  # its import is slow too
        address = meetings.conversation_of(meeting)
        segment_id = segments.segment_id(meeting, place.user_id, place.start, place.end)
        asker, lookup = await asyncio.gather(
            find_asker(store, Address(workspace, place.user_id), details.space_id),
            look_up(store, SEGMENTS, address, segment_id),
        )
        fingerprint = asker.key.fingerprint(measured.digest)
        chunk = Chunk(
            place.start, place.end, measured.duration_seconds, measured.format, fingerprint, None
        )

        head = await store.conversations.latest(address)
        earlier = await _current(lookup, head)
        if earlier and await self._is_repeat(earlier, chunk):
            request_id = earlier.request_id
        else:
            request_id = segments.next_request_id(segment_id, earlier)
            level = self._asr.levels().choose(asker.settings.asr_level)
            question = asker.question("transcription", request_id, address.key, self._asr, level)
            await store.jobs.require_room(workspace, replace(question, chunk=chunk), self._backlog)
            if not measured.is_silent:
                least = _cost(chunk, level) + _cost_of_waiting(head.state, level)
                await self._settlement.require_tokens(workspace, request_id, least)
                # Sending failed chunks again is how a workspace at its cap gets its room back.
                replaces = bool(earlier and earlier.chunk.audio_id)
                stored = await store.audio.put(
                    workspace, asker.key, _whole(data), is_replacement=replaces
                )
                chunk = replace(chunk, audio_id=stored.id)
            question = replace(
                question, meeting_id=meeting.key, chunk=chunk, language=details.language
            )
            head = await self._accept(lookup, address, question, chunk)
            if earlier:
                await store.audio.delete(workspace, earlier.chunk.audio_id)  # it had failed

        # After a repeat too, whose first handler may have died before this.
        if waiting := head.state.open.get(request_id):
            await send_pending(store, workspace, waiting.question)
            await start_if_next(store, head, request_id, is_repeat=True)
        return request_id

    async def _details(self, address: Address) -> Details:
        store = self._store
        if not (meeting := (await store.meetings.latest(address)).state).started_at:
            # Its start may have been published a moment ago.
            await inbox.until_taken(store.broker, address.workspace, START_PATIENCE_S)
            if not (meeting := (await store.meetings.latest(address)).state).started_at:
                raise meetings.unknown(address.key)
        return meeting.details

    async def _is_repeat(self, earlier: Segment | None, chunk: Chunk) -> bool:
        is_erased = bool(earlier and await self._store.keyring.is_void(earlier.chunk.fingerprint))
        return segments.is_repeat(earlier, chunk.fingerprint, is_erased=is_erased)

    async def _accept(
        self, lookup: Lookup[Segment], address: Address, question: Question, chunk: Chunk
    ) -> Head[Conversation]:
        """Where the same chunk has overtaken this one, or it is refused, its audio goes."""

        async def decide(head: Head[Conversation]) -> list[ConversationEvent]:
            other = await _current(lookup, head)
            if segments.next_request_id(lookup.key, other) == question.request_id:
                return accepting(head, question)
            await self._is_repeat(other, chunk)  # which refuses other audio
            return []

        try:
            events, head = await self._store.conversations.execute_on_head(address, decide)
        except Refusal:
            await self._store.audio.delete(address.workspace, chunk.audio_id)
            raise
        if not events:
            await self._store.audio.delete(address.workspace, chunk.audio_id)
        return head


async def _current(lookup: Lookup[Segment], head: Head[Conversation]) -> Segment | None:
    segment = await lookup.at(head)
    # The commit in the making, which has no position yet, may hold its request already.
    if waiting := head.state.open.get(segments.next_request_id(lookup.key, segment)):
        accepted = RequestAccepted(waiting.created_at, waiting.question, None)
        return segments.evolve(segment, Recorded(head.address, 0, accepted))
    return segment


def _cost(chunk: Chunk, level: Level) -> int:
    return billed(chunk.duration_seconds, level.token_multiplier)


def _cost_of_waiting(conversation: Conversation, level: Level) -> int:
    """It counts too, so that the chunk that is one too many is refused, and not dropped later."""
    chunks = [each.question.chunk for each in conversation.open.values()]
    return sum([_cost(chunk, level) for chunk in chunks if chunk and chunk.audio_id])


async def _whole(data: bytes) -> AsyncIterator[bytes]:
    yield data
