"""How far a meeting's minutes have come, and when its summary is due."""

from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import replace

from domain.base import Event, Recorded, Value
from domain.conversation.events import Chunk, Question, RequestAccepted
from domain.conversation.steps import Ending, RequestCompleted, RequestFailed
from domain.meetings import meeting as meetings
from domain.meetings.meeting import Meeting, MeetingEvent, meeting_id_of
from domain.meetings.segments import is_transcription


class Minutes(Value, frozen=True):
    meeting_id: str
    position: int  # of its first event
    meeting: Meeting = Meeting()
    speakers: tuple[str, ...] = ()
    seen_at: Mapping[str, int] = {}  # where each last spoke, or was named after the first event
    pending: int = 0
    last_chunk_at: datetime | None = None  # when it came or ended
    heard_through: int = 0  # the position of the last words
    # Its own summaries alone: one that a user has asked for is in their language, and theirs.
    summary_request_id: str | None = None
    document_id: str | None = None  # of that, or of an earlier one until that is done

    @property
    def people(self) -> list[str]:
        """Whoever has been named, or has spoken, has taken part."""
        return list(dict.fromkeys([*self.meeting.details.participants, *self.speakers]))

    def has_had(self, user_id: str, after_position: int) -> bool:
        """Whether the user has taken part since that place in the log."""
        return user_id in self.people and self.seen_at.get(user_id, self.position) > after_position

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
    if isinstance(recorded.event, MeetingEvent):
        return [recorded.address.key]
    meeting_id = meeting_id_of(recorded.address)
    return (
        [meeting_id] if meeting_id and isinstance(recorded.event, RequestAccepted | Ending) else []
    )


def evolve(minutes: Minutes | None, recorded: Recorded[Event]) -> Minutes | None:
    if isinstance(event := recorded.event, MeetingEvent):
        if minutes is None:
            meeting = meetings.evolve(Meeting(), event)
            return Minutes(recorded.address.key, recorded.position, meeting)
        meeting = meetings.evolve(minutes.meeting, event)
        added = meeting.details.participants[len(minutes.meeting.details.participants) :]
        named = [each for each in added if each not in minutes.speakers]  # a roster may come late
        seen_at = {**minutes.seen_at, **dict.fromkeys(named, recorded.position)}
        return replace(minutes, meeting=meeting, seen_at=seen_at)
    if minutes is None:
        return None
    match event:
        case RequestAccepted(question=Question(chunk=Chunk(), user_id=speaker)):
            if speaker not in minutes.speakers:
                minutes = replace(minutes, speakers=(*minutes.speakers, speaker))
            minutes = replace(minutes, seen_at={**minutes.seen_at, speaker: recorded.position})
            return replace(minutes, pending=minutes.pending + 1, last_chunk_at=event.at)
        case RequestAccepted(question=Question(is_automatic=True)):
            return replace(minutes, summary_request_id=event.question.request_id)
        case RequestCompleted() if event.request_id == minutes.summary_request_id:
            return replace(minutes, document_id=event.request_id)
        case RequestCompleted() | RequestFailed() if is_transcription(event.request_id):
            if isinstance(event, RequestCompleted) and not event.is_empty:
                minutes = replace(minutes, heard_through=recorded.position)
            return replace(minutes, pending=minutes.pending - 1, last_chunk_at=event.at)
    return minutes
