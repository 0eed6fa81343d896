"""Asks for the summary of each finished meeting that has gone quiet.

Every step is safe to repeat, so any number of replicas may do this at once.
"""

import asyncio
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from domain.base import Address
from domain.errors import Refusal
from domain.meetings import meeting as meetings
from domain.meetings.minutes import Minutes
from projections.meetings import MEETINGS, due_meetings, spoken_bytes, spoken_pages
from projections.requests import REQUESTS
from services.calls.opening import find_asker, open_request
from services.settings.config import Registry
from services.store.broker import digest
from services.store.lookups import look_up
from services.store.store import Store
from services.telemetry import keep_running, log

LOOK_AHEAD = timedelta(seconds=2)  # less than a meeting's quiet, so its summary is seldom late
MEETINGS_AT_ONCE = 100


async def wrap_up_meetings(store: Store, llm: Registry) -> None:
    async def wrap_up_those_due() -> None:
        now = datetime.now(UTC)
        due = await due_meetings(store.database, now + LOOK_AHEAD, MEETINGS_AT_ONCE)
        for meeting in sorted(due, key=lambda each: max(due[each], now)):
            await _sleep_until(due[meeting])
            await _wrap_up(store, llm, meeting)
        await _sleep_until(now + LOOK_AHEAD)

    await keep_running("Wrapping up meetings", wrap_up_those_due)


async def _sleep_until(moment: datetime) -> None:
    while (wait := moment - datetime.now(UTC)) > timedelta():
        await asyncio.sleep(wait.total_seconds())


async def _wrap_up(store: Store, llm: Registry, meeting: Address) -> None:
    minutes = await MEETINGS.get(await store.current_projections(), *meeting)
    now = datetime.now(UTC)
    if not (minutes and minutes.summary_due_at and minutes.summary_due_at <= now):
        return
    try:
        await _summarise(store, llm, meeting, minutes)
    except Refusal as refusal:
        if refusal.failure.code == "too_many_requests":
            return
        if refusal.failure.code != "feature_disabled":
            log.warning(
                "A meeting gets no summary", workspace=meeting.workspace, reason=str(refusal)
            )
    await store.meetings.execute(
        meeting, lambda state: meetings.wrap_up(state, now, minutes.heard_through)
    )


async def _summarise(store: Store, llm: Registry, meeting: Address, minutes: Minutes) -> None:
    details, conversation = minutes.meeting.details, meetings.conversation_of(meeting)
    if details.is_summarised is False or (speaker := await _first_speaker(store, meeting)) is None:
        return
    asker = await find_asker(store, Address(meeting.workspace, speaker), details.space_id)
    if not details.is_summarised and asker.settings.meeting_summary is False:
        return
    # The same for each replica that finds the same words, and as long as any other of our ids.
    request_id = f"summary-{digest(*meeting, str(minutes.heard_through)):0>40}"
    level = asker.level(llm.levels(), None, "summary")
    size = await spoken_bytes(store.database, meeting)
    question = replace(
        asker.summary(request_id, conversation.key, llm, level, size),
        meeting_id=meeting.key,
        is_automatic=True,
        language=details.language or asker.settings.language,
    )
    earlier = await look_up(store, REQUESTS, conversation, request_id)
    await open_request(store, meeting.workspace, question, exists=earlier.at)


async def _first_speaker(store: Store, meeting: Address) -> str | None:
    """Of those who have not been erased. The request is theirs, as it must be someone's."""
    async for page in spoken_pages(store.database, meeting):
        for segment in page:
            if await store.keyring.can_open(segment.text):
                return segment.user_id
    return None
