"""A workspace as its platform sees it, through the public interface alone."""

import asyncio
import json
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import jwt
from nats.js.errors import NotFoundError
from yarl import URL

from tests.support.processes import eventually

SECRET = "a server secret of more than 32 characters"


def unique(prefix="id"):
    return f"{prefix}-{secrets.token_hex(6)}"


def event(kind_of_event, /, **fields):
    return {"type": kind_of_event, "id": unique()} | fields


def direct(text=None, user="ann", **fields):
    chat = {"userId": user, "conversationId": f"dm-{user}", "kind": "direct"}
    return event(
        "message.posted", **chat | {"text": unique("q") if text is None else text} | fields
    )


def channel(text, user="ann", **fields):
    return direct(text, user, **{"conversationId": "general", "kind": "channel"} | fields)


def mention(text, user="ann", **fields):
    return channel(text, user, mentionsBot=True, **fields)


def subscription(limit, **fields):
    start = (datetime.now(UTC) - timedelta(days=1)).replace(
        hour=0, minute=0, second=0, microsecond=0
    )
    return event(
        "subscription.changed", **{"periodStart": start.isoformat(), "tokenLimit": limit} | fields
    )


def text_of(pieces):
    """What a reader of live text has on its screen."""
    text, attempt = "", None
    for piece in pieces:
        text, attempt = text if piece["attempt"] == attempt else "", piece["attempt"]
        assert piece["offset"] == len(text)
        text += piece["text"]
    return text


@dataclass
class Answer:
    status: int
    json: object
    headers: object

    @property
    def refusal(self):
        return self.status, self.json["error"]["code"]


class Workspace:
    def __init__(self, http, url_of, client=None, name=None):
        self.name = name or unique("ws")
        self._http, self._url_of, self._nats = http, url_of, client

    @property
    def url(self):
        return self._url_of()

    def token(self, user="platform", *permissions, **claims):
        claims = {"sub": user, "workspace": self.name, "exp": time.time() + 3600} | claims
        return jwt.encode({"permissions": permissions} | claims, jwt.Key.from_secret(SECRET))

    async def call(self, method, path, body=None, token=None, via=None, headers=None):
        token = self.token("platform", "platform") if token is None else token
        data = body if isinstance(body, bytes | None) else json.dumps(body)
        url = URL(f"{via.url if via else self._url_of()}{path}", encoded=True)
        headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        async with self._http.request(method, url, data=data, headers=headers) as response:
            return Answer(response.status, await response.json(), response.headers)

    async def post(self, body, **options):
        return await self.call("POST", "/events?wait=true", body, **options)

    async def apply(self, *events, **options):
        answer = await self.post(events[0] if len(events) == 1 else list(events), **options)
        assert answer.status == 200, answer.json
        return answer.json

    async def get(self, path, **options):
        answer = await self.call("GET", path, **options)
        assert answer.status == 200, answer.json
        return answer.json

    async def items(self, path, **options):
        found, cursor = [], ""
        while cursor is not None:
            suffix = f"{'&' if '?' in path else '?'}cursor={cursor}" if cursor else ""
            page = await self.get(path + suffix, **options)
            found, cursor = found + page["items"], page["next"]
        return found

    async def window(self):
        return await self.get("/api/v1/window")

    async def charges(self):
        return await self.items("/api/v1/charges?limit=1000")

    async def timeline(self, request_id):
        return [step["type"] for step in await self.items(f"/api/v1/requests/{request_id}/events")]

    async def publish(self, *events, headers=None):
        for each in events:
            data = each if isinstance(each, bytes) else json.dumps(each).encode()
            await self._nats.jetstream().publish(f"ai.in.{self.name}", data, headers=headers)

    async def listen_live(self):
        """A list that fills with the workspace's live text."""
        pieces = []

        async def hear(message):
            pieces.append(json.loads(message.data))

        await self._nats.subscribe(f"ai.live.{self.name}", cb=hear)
        await self._nats.flush()
        return pieces

    async def hear_out(self):
        """Live text comes by another connection than a reply over HTTP, and may be read later."""
        await self._nats.flush()
        await asyncio.sleep(0)  # for the subscriptions' callbacks

    async def stream(self, request_id, token=None):
        """The name and the data of each server-sent event."""
        url, name = f"{self._url_of()}/api/v1/requests/{request_id}/stream", None
        headers = {"Authorization": f"Bearer {token or self.token('platform', 'platform')}"}
        async with self._http.get(url, headers=headers) as response:
            assert response.content_type == "text/event-stream", await response.text()
            async for line in response.content:
                field, _, value = line.decode().rstrip("\n").partition(": ")
                if field == "data":
                    yield name, json.loads(value)
                name = value if field == "event" else None

    async def stored(self, stream, subject):
        messages, sequence = [], 1
        while True:
            try:
                message = await self._nats.jsm().get_msg(stream, sequence, subject, next=True)
            except NotFoundError:
                return messages
            messages.append(message)
            sequence = message.seq + 1

    async def outbox(self, kind=None, at_least=0):
        async def read():
            sent = [json.loads(m.data) for m in await self.stored("OUTBOX", f"ai.out.{self.name}")]
            sent = [each for each in sent if kind in (None, each["type"])]
            return [sent] if len(sent) >= at_least else None

        return (await eventually(read))[0]

    async def ledger(self):
        return [message.data for message in await self.stored("LEDGER", f"ai.ledger.{self.name}")]

    async def entries(self, kind):
        entries = [each for commit in await self.ledger() for each in json.loads(commit)["events"]]
        return [each for each in entries if each["type"] == f"ledger.{kind}"]
