"""Meetings, with their minutes and summaries."""

from litestar import get, post
from litestar.params import FromQuery
from msgspec import Struct

from services.console.api import segment, url
from services.console.visit import Page, Text, Visit, read_form, see
from services.contracts.documents import (
    Document,
    MeetingListed,
    MeetingMinutes,
    SummaryAccepted,
    SummaryWanted,
)
from services.contracts.resources import Items

SEGMENTS = 300  # on a page
NAMED_IN_LIST, NAMED = 3, 50


class _Wanted(Struct):
    id: Text
    language: str


def _people(meeting: MeetingListed) -> list[str]:
    return list(dict.fromkeys([*meeting.speakers, *meeting.participants]))


@get("/meetings")
async def get_meetings(visit: Visit, cursor: FromQuery[str] = "") -> Page:
    found = await visit.api.get(Items[MeetingListed], "/api/v1/meetings", cursor=cursor)
    people = [_people(each) for each in found.items]
    names = await visit.api.names(id_ for each in people for id_ in each[:NAMED_IN_LIST])
    return await visit.page(
        "meetings", meetings=found, people=people, named=NAMED_IN_LIST, names=names
    )


@get("/meetings/one")
async def get_meeting(visit: Visit, id: FromQuery[str], cursor: FromQuery[str] = "") -> Page:
    api, path = visit.api, f"/api/v1/meetings/{segment(id)}"
    meeting = await api.get(MeetingMinutes, path, limit=SEGMENTS, cursor=cursor)
    summary, people = None, _people(meeting)
    if meeting.document_id:
        summary = await api.find(Document, f"/api/v1/documents/{segment(meeting.document_id)}")
    spoken = sorted([*meeting.segments, *meeting.gaps], key=lambda each: each.start)
    names = await api.names(people[:NAMED])
    names.users |= {each.user_id: each.name for each in spoken}
    return await visit.page(
        "meeting",
        meeting=meeting,
        summary=summary,
        spoken=spoken,
        people=people,
        named=NAMED,
        names=names,
    )


@post("/meetings/summarise")
async def post_summary(visit: Visit) -> Page:
    form = await read_form(visit.request, _Wanted)
    wanted = SummaryWanted(meeting_id=form.id, lang=form.language)
    accepted = await visit.api.call(SummaryAccepted, "POST", "/summarize", wanted)
    return see(url("/requests/one", id=accepted.request_id))


ROUTES = (get_meetings, get_meeting, post_summary)
