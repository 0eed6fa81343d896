"""A segment of the minutes: one chunk, and what became of the latest request to transcribe it."""

import hashlib
from typing import Literal

import msgspec
from msgspec.structs import replace

from domain.base import Address, Event, Recorded, Sealed, Value
from domain.claims import OWN_REQUEST_ID
from domain.conversation.events import Chunk, RequestAccepted
from domain.conversation.request import request_id_of
from domain.conversation.steps import RequestCompleted, RequestFailed
from domain.errors import Failure, Refusal

_PREFIX = "transcription-"
_TRY_DIGITS = 8

Status = Literal["pending", "ready", "silent", "failed"]


class Segment(Value, frozen=True, omit_defaults=True):
    request_id: str
    meeting_id: str
    user_id: str
    chunk: Chunk
    position: int
    status: Status = "pending"
    text: Sealed | None = None
    error: Failure | None = None

    @property
    def order(self) -> tuple[int, int]:
        return milliseconds(self.chunk.start), self.position


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def segment_id(meeting: Address, user_id: str, start: float, end: float) -> str:
    """No one says two things at once, so a chunk is known by its speaker and its times."""
    place = msgspec.json.encode((*meeting, user_id, milliseconds(start), milliseconds(end)))
    return hashlib.blake2b(place, digest_size=16).hexdigest()


def is_transcription(request_id: str) -> bool:
    return request_id.startswith(_PREFIX) and bool(OWN_REQUEST_ID.fullmatch(request_id))


def segment_id_in(request_id: str) -> str:
    return request_id[len(_PREFIX) : -_TRY_DIGITS]


def next_request_id(segment_id: str, earlier: Segment | None) -> str:
    number = int(earlier.request_id[-_TRY_DIGITS:], 16) + 1 if earlier else 0
    return f"{_PREFIX}{segment_id}{number:0{_TRY_DIGITS}x}"


def is_repeat(earlier: Segment | None, fingerprint: str, *, is_erased: bool) -> bool:
    """A chunk that has failed may be sent again, mended or not. An erased one stays erased."""
    if is_erased:
        return True
    if earlier is None or earlier.status == "failed":
        return False
    if earlier.chunk.fingerprint != fingerprint:
        raise Refusal("id_conflict", "This speaker has other audio with the same start and end.")
    return True


def keys_of(recorded: Recorded[Event]) -> list[str]:
    request_id = request_id_of(recorded.event)
    return [segment_id_in(request_id)] if request_id and is_transcription(request_id) else []


def evolve(segment: Segment | None, recorded: Recorded[Event]) -> Segment | None:
    match event := recorded.event:
        case RequestAccepted(question=asked) if asked.meeting_id and asked.chunk:
            place = asked.meeting_id, asked.user_id, asked.chunk, recorded.position
            return Segment(asked.request_id, *place)
        case RequestCompleted(is_empty=True) if segment:
            return replace(segment, status="silent")
        case RequestCompleted() if segment:
            return replace(segment, status="ready", text=event.reply)
        case RequestFailed() if segment:
            return replace(segment, status="failed", error=event.error)
    return segment
