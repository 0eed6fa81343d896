"""The route of a meeting's minutes."""

from typing import Annotated
from urllib.parse import unquote

from litestar import get
from litestar.params import FromPath, QueryParameter

from domain.base import Address
from domain.meetings import meeting as meetings
from domain.meetings.minutes import Minutes
from domain.meetings.segments import segment_id_in
from projections.meetings import MEETINGS, spoken_from, took_part
from services.api.session import Session
from services.contracts.documents import Gap, MeetingMinutes, Segment

MOST_SEGMENTS = 10_000

Limit = Annotated[int, QueryParameter(ge=1, le=MOST_SEGMENTS)]
Cursor = Annotated[str | None, QueryParameter(pattern=r"^[0-9]{1,18}-[0-9]{1,18}$")]


@get("/api/v1/meetings/{id:str}")
async def get_meeting(
    session: Session, id: FromPath[str], limit: Limit = MOST_SEGMENTS, cursor: Cursor = None
) -> MeetingMinutes:
    """A meeting, with its minutes in spoken order."""
    store, minutes = session.store, await visible_minutes(session, unquote(id), session.reader())
    start, position = map(int, (cursor or "0-0").split("-"))
    address = Address(session.workspace, minutes.meeting_id)
    found = await spoken_from(store.database, address, (start, position), limit + 1)
    names = await store.names(session.workspace, [each.user_id for each in found], max_age_s=0)
    segments, gaps = [], []
    for each in found[:limit]:
        speaker, times = (each.user_id, names[each.user_id]), (each.chunk.start, each.chunk.end)
        if each.text is None:
            gaps.append(Gap(segment_id_in(each.request_id), *speaker, *times, each.error))
        elif text := await store.keyring.open(each.text):
            segments.append(Segment(segment_id_in(each.request_id), *speaker, *times, text))
    meeting, details = minutes.meeting, minutes.meeting.details
    return MeetingMinutes(
        meeting_id=minutes.meeting_id,
        status="finished" if meeting.finished_at else "started",
        space_id=details.space_id,
        language=details.language,
        participants=list(details.participants),
        started_at=meeting.started_at,
        finished_at=meeting.finished_at,
        pending=minutes.pending,
        summary_due=minutes.owes_summary,
        summary_request_id=minutes.summary_request_id,
        document_id=minutes.document_id,
        segments=segments,
        gaps=gaps,
        next="{}-{}".format(*found[limit].order) if found[limit:] else None,
    )


async def visible_minutes(session: Session, meeting_id: str, reader: str | None) -> Minutes:
    database, address = (
        await session.store.current_projections(),
        Address(session.workspace, meeting_id),
    )
    minutes = await MEETINGS.get(database, *address)
    if minutes and (reader is None or await took_part(database, address, minutes, reader)):
        return minutes
    raise meetings.unknown(meeting_id)
