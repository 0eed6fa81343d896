"""How far a meeting's minutes have come, and when its summary is due."""

from datetime import datetime

from msgspec.structs import replace

from domain.base import Event, Recorded, Value
from domain.claims import is_own_request
from domain.conversation.events import RequestAccepted
from domain.conversation.request import request_id_of
from domain.conversation.steps import Ending, RequestCompleted
from domain.meetings import meeting as meetings
from domain.meetings.meeting import Meeting, MeetingEvent, meeting_id_of


class Minutes(Value, frozen=True):
    meeting_id: str
    meeting: Meeting = Meeting()
    pending: int = 0
    last_chunk_at: datetime | None = None  # when it came or ended
    heard_through: int = 0  # the position of the last words
    summary_request_id: str | None = None  # the last to be asked for
    document_id: str | None = None  # of that one, or of an earlier one until that is done

    @property
    def owes_summary(self) -> bool:
        return bool(self.meeting.finished_at) and self.heard_through > self.meeting.wrapped_through

    @property
    def summary_due_at(self) -> datetime | None:
        if self.pending or not self.owes_summary:
            return None
        times = self.meeting.finished_at, self.last_chunk_at
        return max(filter(None, times)) + self.meeting.quiet


def keys_of(recorded: Recorded[Event]) -> list[str]:
    if isinstance(event := recorded.event, MeetingEvent):
        return [recorded.address.key]
    meeting_id = meeting_id_of(recorded.address)
    if meeting_id and isinstance(event, RequestAccepted | Ending):
        is_ours = is_own_request(request_id_of(event) or "", "")  # and not a chat's of the same id
        return [meeting_id] if is_ours else []
    return []


def evolve(minutes: Minutes | None, recorded: Recorded[Event]) -> Minutes | None:
    if isinstance(event := recorded.event, MeetingEvent):
        minutes = minutes or Minutes(recorded.address.key)
        return replace(minutes, meeting=meetings.evolve(minutes.meeting, event))
    if minutes is None:
        return None
    if isinstance(event, RequestAccepted):
        if event.question.chunk:
            return replace(minutes, pending=minutes.pending + 1, last_chunk_at=event.at)
        is_ours = event.question.meeting_id is not None
        return (
            replace(minutes, summary_request_id=event.question.request_id) if is_ours else minutes
        )
    assert isinstance(event, Ending)
    is_done = isinstance(event, RequestCompleted) and not event.is_empty
    if is_own_request(event.request_id, "summary"):
        is_last = is_done and event.request_id == minutes.summary_request_id
        return replace(minutes, document_id=event.request_id) if is_last else minutes
    heard_through = recorded.position if is_done else minutes.heard_through
    return replace(
        minutes, pending=minutes.pending - 1, last_chunk_at=event.at, heard_through=heard_through
    )
