"""Applies the start and the finish of a meeting."""

from datetime import UTC, datetime

from domain.meetings import meeting as meetings
from domain.meetings.meeting import Details, Meeting, MeetingEvent, MeetingFinished, MeetingStarted
from services.contracts import inbound
from services.event_router.intake import Intake


async def change(intake: Intake, event: inbound.MeetingChanged) -> None:
    cause, participants = intake.cause(event), tuple(event.participants or ())
    given = Details(event.space_id, event.language, participants, event.meeting_summary)

    def decide(meeting: Meeting) -> list[MeetingEvent]:
        now, details = datetime.now(UTC), meetings.with_details(meeting.details, given)
        if isinstance(event, inbound.MeetingStarted):
            return [MeetingStarted(now, cause, details)]
        if not meeting.started_at:
            raise meetings.unknown(event.meeting_id)
        return [MeetingFinished(now, cause, details)]

    await intake.change(intake.store.meetings, event.meeting_id, cause, decide)
