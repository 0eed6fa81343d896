"""The events that a platform receives. An `id` stays the same if its event is sent again."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from domain.errors import Failure
from domain.ledger.windows import Standing


class Outbound(Struct, rename="camel", tag_field="type"):
    id: str
    at: datetime


class ReplyPosted(Outbound, tag="reply.posted", omit_defaults=True):
    request_id: str
    conversation_id: str
    thread_id: str | None
    text: str
    proposals: list[dict[str, Any]]
    cut_off: bool = False


class DocumentCreated(Outbound, tag="document.created", omit_defaults=True):
    document_id: str
    title: str
    markdown: str
    request_id: str
    space_id: str | None
    folder: str | None
    # What a summary is of.
    meeting_id: str | None = None
    conversation_id: str | None = None
    thread_id: str | None = None


class RequestFailed(Outbound, tag="request.failed", omit_defaults=True):
    request_id: str
    user_id: str
    conversation_id: str | None
    thread_id: str | None
    error: Failure
    meeting_id: str | None = None


class Transcript(Outbound):
    meeting_id: str
    segment_id: str
    request_id: str
    user_id: str
    start: float
    end: float


class TranscriptPending(Transcript, tag="transcript.pending"):
    pass


class TranscriptReady(Transcript, tag="transcript.ready"):
    text: str


class TranscriptDropped(Transcript, tag="transcript.dropped"):
    error: Failure | None  # None where the chunk had no words


class NoticePosted(Outbound, tag="notice.posted"):
    user_id: str
    code: str
    text: str


class BudgetAlert(Outbound, tag="budget.alert"):
    threshold: int
    window: Standing


class EventRejected(Outbound, tag="event.rejected"):
    event_id: str | None
    error: Failure


class LiveText(Struct, rename="camel"):
    """A piece of a reply in the making. A new `attempt` discards the text before it."""

    request_id: str
    conversation_id: str | None
    thread_id: str | None
    attempt: int
    offset: int  # in Unicode code points
    text: str
