"""The routes of meetings and their minutes."""

from typing import Annotated
from urllib.parse import unquote

from litestar import get
from litestar.params import FromPath, QueryParameter
from msgspec.structs import asdict

from domain.base import Address
from domain.meetings import meeting as meetings
from domain.meetings.minutes import Minutes
from domain.meetings.segments import segment_id_in
from projections.directory import EMPLOYEES
from projections.meetings import MEETINGS, spoken_from
from services.api.session import Cursor, Limit, Session, items, paging
from services.contracts.documents import Gap, MeetingListed, MeetingMinutes, Segment
from services.contracts.resources import Items

MOST_SEGMENTS = 10_000

Segments = Annotated[int, QueryParameter(ge=1, le=MOST_SEGMENTS)]
Place = Annotated[str | None, QueryParameter(pattern=r"^[0-9]{1,18}-[0-9]{1,18}$")]


@get("/api/v1/meetings")
async def list_meetings(
    session: Session, limit: Limit = 50, cursor: Cursor = None
) -> Items[MeetingListed]:
    """Those that the caller took part in, newest first."""
    database, reader = await session.store.current_projections(), session.reader()
    filters = {"people @>": None if reader is None else [reader]}
    page = await MEETINGS.page(database, session.workspace, filters, paging(limit, cursor))
    return items([_listed(each) for each in await open_to(session, reader, page.items)], page.next)


def _listed(minutes: Minutes) -> MeetingListed:
    meeting = minutes.meeting
    return MeetingListed(
        meeting_id=minutes.meeting_id,
        status="finished" if meeting.finished_at else "started",
        space_id=meeting.details.space_id,
        language=meeting.details.language,
        participants=list(meeting.details.participants),
        speakers=list(minutes.speakers),
        started_at=meeting.started_at,
        finished_at=meeting.finished_at,
        pending=minutes.pending,
        summary_due=minutes.owes_summary,
        summary_request_id=minutes.summary_request_id,
        document_id=minutes.document_id,
    )


@get("/api/v1/meetings/{id:str}")
async def get_meeting(
    session: Session, id: FromPath[str], limit: Segments = MOST_SEGMENTS, cursor: Place = None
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
    return MeetingMinutes(
        **asdict(_listed(minutes)),
        segments=segments,
        gaps=gaps,
        next="{}-{}".format(*found[limit].order) if found[limit:] else None,
    )


async def visible_minutes(session: Session, meeting_id: str, reader: str | None) -> Minutes:
    minutes = await MEETINGS.get(
        await session.store.current_projections(), session.workspace, meeting_id
    )
    if minutes and await open_to(session, reader, [minutes]):
        return minutes
    raise meetings.unknown(meeting_id)


async def open_to(session: Session, reader: str | None, found: list[Minutes]) -> list[Minutes]:
    """Whoever has an id after its erasure starts empty, and may well be someone else."""
    if reader is None:
        return found
    employee = await EMPLOYEES.get(session.store.database, session.workspace, reader)
    erased_through = employee.erasure.through_position if employee and employee.erasure else -1
    return [each for each in found if each.has_had(reader, erased_through)]
