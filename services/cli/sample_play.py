"""Plays the sample's script as a platform would. Its ids are fixed, so a repeat adds nothing."""

import asyncio
import io
import wave
from contextlib import suppress
from datetime import UTC, datetime
from itertools import cycle, islice
from typing import Any
from urllib.parse import quote

import aiohttp

from domain.errors import Refusal
from services.cli.calling import read
from services.contracts.resources import Charge, Items, Level
from services.settings.sample import SAMPLE_WORKSPACE, Exchange, Line, Meeting, Script

TOKEN_LIMIT = 150_000
QUESTIONS_EACH = 5  # with their replies, the messages after which an extraction is due by default
TRIAL_QUESTIONS = 2
LINE_S = 6
PATIENCE_S = 30
SAMPLE_RATE = 1000


class Play:
    def __init__(self, http: aiohttp.ClientSession, url: str, script: Script) -> None:
        self._http, self._url, self._script = http, url, script

    async def run(self) -> None:
        script = self._script
        lead, *_, last = script.people
        for id_, fields in script.departments.items():
            await self._post("department.updated", id_, departmentId=id_, **fields)
        for id_, person in script.people.items():
            fields = {"name": person.name, "departmentId": person.department}
            await self._post("user.updated", id_, userId=id_, **fields)

        await self._chat(last, "trial", script.small_talk[:TRIAL_QUESTIONS], None)
        await self._subscribe()  # which leaves those in a past window
        levels = await self._get("/levels", list[Level])
        await asyncio.gather(
            *(self._work(user, each.level) for user, each in zip(script.people, cycle(levels))),
            *(self._meet(*meeting) for meeting in script.meetings.items()),
        )
        charges = await self._get(f"/api/v1/charges?requestId=console-{lead}-0-0", Items[Charge])
        await self._post("charge.refunded", "refund", chargeId=charges.items[0].id, reason="Sample")
        await self._post("tokens.purchased", "purchase", tokens=TOKEN_LIMIT // 20)

        with suppress(TimeoutError):  # extractions may have been set to come later
            async with asyncio.timeout(PATIENCE_S):
                while not await self._has_settled():
                    await asyncio.sleep(0.2)

    async def _subscribe(self) -> None:
        plan = {"periodStart": datetime.now(UTC).isoformat(), "tokenLimit": TOKEN_LIMIT}
        try:
            await self._post("subscription.changed", "plan", **plan)
        except Refusal as refusal:
            if refusal.failure.code != "id_conflict":  # an earlier run has made it
                raise

    async def _work(self, user: str, level: str) -> None:
        """The extraction that comes due with the last question reads all of them."""
        chats = self._script.people[user].chats
        before = sum(map(len, chats)) + TRIAL_QUESTIONS * (user == [*self._script.people][-1])
        small_talk = list(islice(cycle(self._script.small_talk[::-1]), QUESTIONS_EACH - before))
        for number, chat in enumerate([small_talk, *chats]):
            await self._chat(user, str(number), chat, level)

    async def _chat(self, user: str, name: str, chat: list[Exchange], level: str | None) -> None:
        conversation_id, root = f"console-{user}-{name}", None
        for number, exchange in enumerate(chat):
            id_ = f"{conversation_id}-{number}"
            place = {
                "conversationId": conversation_id,
                "threadId": root if exchange.thread else None,
            }
            asking = {"userId": user, "kind": "direct", "text": exchange.ask, "level": level}
            await self._post("message.posted", id_, **place, **asking)
            root = root if exchange.thread else id_

    async def _meet(self, meeting_id: str, meeting: Meeting) -> None:
        await self._post("meeting.started", meeting_id, meetingId=meeting_id)
        for number, line in enumerate(meeting.lines):
            headers = {
                "X-Room-Name": quote(f"{SAMPLE_WORKSPACE}_{meeting_id}"),
                "X-Participant": line.by,
                "X-Start-Time": str(number * LINE_S),
                "X-End-Time": str((number + 1) * LINE_S),
            }
            sending = self._http.post(
                f"{self._url}/love/send_raw", data=_wav(line), headers=headers
            )
            await read(await sending, object)
        await self._post("meeting.finished", meeting_id, meetingId=meeting_id, meetingSummary=True)

    async def _has_settled(self) -> bool:
        profiles, meetings = [
            (await self._get(f"/api/v1/{path}", Items[dict[str, Any]])).items
            for path in ("employee-profiles", "meetings")
        ]
        has_summaries = all(each["documentId"] for each in meetings)
        return has_summaries and len(profiles) >= len(self._script.people)

    async def _post(self, type_: str, id_: str, **fields: object) -> None:
        event = {"type": type_, "id": id_} | fields
        await read(await self._http.post(f"{self._url}/events?wait=true", json=event), object)

    async def _get[Answer](self, path: str, kind: type[Answer]) -> Answer:
        return await read(await self._http.get(self._url + path), kind)


def _wav(line: Line) -> bytes:
    with wave.open(data := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        sound.writeframes(line.samples)
    return data.getvalue()
