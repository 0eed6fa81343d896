"""A meeting as the platform holds it."""

import base64
from urllib.parse import quote

from tests.support.processes import eventually
from tests.support.workspace import unique


class Meeting:
    def __init__(self, ws, id=None):
        self.ws, self.id = ws, id or unique("meeting")
        self.path = f"/api/v1/meetings/{quote(self.id, safe='')}"

    async def connect(self, path="/love/connect", **fields):
        answer = await self.ws.call("POST", path, {"meetingId": self.id} | fields)
        assert answer.status == 200, answer.json
        return self

    async def disconnect(self):
        await self.connect("/love/disconnect")

    async def post(self, data, start=0, user="ann", headers=None, **options):
        ours = {
            "X-Room-Name": quote(f"{self.ws.name}_{self.id}", safe=""),
            "X-Participant": quote(user, safe=""),
            "X-Start-Time": str(start),
            "X-End-Time": str(start + 1),
        }
        given = {name: value for name, value in (ours | (headers or {})).items() if value}
        return await self.ws.call("POST", "/love/send_raw", data, headers=given, **options)

    async def send(self, *arguments, **options):
        answer = await self.post(*arguments, **options)
        assert answer.status == 202, answer.json
        return answer.json

    async def minutes(self):
        """Once nothing is pending."""

        async def settled():
            minutes = await self.ws.get(self.path)
            return not minutes["pending"] and minutes

        return await eventually(settled)

    async def texts(self):
        return [segment["text"] for segment in (await self.minutes())["segments"]]


async def stored_objects(ws, bucket, kind="*"):
    """The workspace's messages in a bucket of the object store."""
    stored = await ws.stored(f"OBJ_{bucket}", f"$O.{bucket}.{kind}.>")
    names = [base64.urlsafe_b64decode(each.subject.rpartition(".")[2]).decode() for each in stored]
    return [
        each for each, name in zip(stored, names, strict=True) if name.startswith(f"{ws.name}/")
    ]


async def ended(ws, request_id):
    async def read():
        request = await ws.get(f"/api/v1/requests/{request_id}")
        return request["finishedAt"] and request

    return await eventually(read, 90)


async def is_wrapped_up(meeting):
    return not (await meeting.minutes())["summaryDue"]
