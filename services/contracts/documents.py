"""The bodies of the routes of meetings, summaries and translation."""

from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta

from domain.errors import Failure
from domain.meetings.meeting import MAX_PARTICIPANTS
from domain.translation.documents import Format
from services.contracts.inbound import Id, Language
from services.contracts.resources import Resource


class MeetingChange(Resource):
    meeting_id: Id
    space_id: Id | None = None
    language: Language | None = None
    participants: Annotated[list[Id], Meta(max_length=MAX_PARTICIPANTS)] | None = None
    meeting_summary: bool | None = None


class MeetingStatus(Resource):
    meeting_id: str
    status: Literal["started", "finished"]


class ChunkAccepted(Resource):
    segment_id: str
    request_id: str


class Spoken(Resource):
    segment_id: str
    user_id: str
    name: str
    start: float
    end: float


class Segment(Spoken):
    text: str


class Gap(Spoken):
    """A chunk that is pending or, with an `error`, has failed."""

    error: Failure | None


class MeetingListed(MeetingStatus):
    space_id: str | None
    language: str | None
    participants: list[str]
    speakers: list[str]
    started_at: datetime | None
    finished_at: datetime | None
    pending: int
    summary_due: bool
    summary_request_id: str | None
    document_id: str | None


class MeetingMinutes(MeetingListed):
    segments: list[Segment]
    gaps: list[Gap]
    next: str | None


class SummaryWanted(Resource):
    conversation_id: Id | None = None
    thread_id: Id | None = None
    meeting_id: Id | None = None
    lang: Language | None = None
    level: Id | None = None
    user_id: Id | None = None

    def __post_init__(self) -> None:
        if (self.conversation_id is None) == (self.meeting_id is None):
            raise ValueError("Expected either `conversationId` or `meetingId`")
        if self.meeting_id and self.thread_id:
            raise ValueError("Expected `threadId` only with `conversationId`")


class SummaryAccepted(Resource):
    request_id: str


class Document(Resource):
    document_id: str
    title: str
    markdown: str
    request_id: str
    space_id: str | None
    folder: str | None
    meeting_id: str | None
    conversation_id: str | None
    thread_id: str | None
    created_at: datetime


class TranslationWanted(Resource):
    """With the format `markup`, `text` may be the JSON itself, and then comes back as such."""

    text: str | dict[str, Any]
    lang: Language
    format: Annotated[str | None, Meta(examples=list(get_args(Format)))] = None
    level: Id | None = None
    space_id: Id | None = None
    user_id: Id | None = None

    def __post_init__(self) -> None:
        self.format = (self.format or "text").strip().lower()
        if self.format not in get_args(Format):
            raise ValueError(f"Expected `format` to be one of {', '.join(get_args(Format))}")
        if not self.lang.strip():
            raise ValueError("Expected `lang` to name a language")
        if self.format != "markup" and not isinstance(self.text, str):
            raise ValueError("Expected `text` to be a string, unless `format` is markup")


class Translation(Resource, omit_defaults=True):
    text: str | dict[str, Any]
    lang: str
    partial: bool = False  # the model gave no usable words for some of it, which is left as it was
