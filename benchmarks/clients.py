"""The ways to ask a question, and the people who ask."""

import asyncio
from collections import deque
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp
import msgspec
import nats

from benchmarks.instant_provider import ANSWER
from tests.support.workspace import Workspace, direct

# Questions in each conversation. Their prompts hold 2, 4, ... 14 messages: 8 on average.
TURNS = 7
CONNECT_EVERY_S = 0.003


@dataclass
class Talker:
    ws: Workspace
    user: str
    headers: dict
    number: int = 0

    @property
    def completion(self):
        messages = [{"role": "system", "content": "You are the assistant in a workplace chat."}]
        for earlier in range(self.number - self.number % TURNS, self.number):
            messages.append({"role": "user", "content": question(earlier)})
            messages.append({"role": "assistant", "content": ANSWER})
        messages.append({"role": "user", "content": question(self.number)})
        return {"model": "low", "messages": messages}

    @property
    def event(self):
        user, number = self.user, self.number
        ids = {
            "id": f"{self.ws.name}-{user}-{number}",
            "conversationId": f"{user}-{number // TURNS}",
        }
        return direct(question(number), user, **ids)


def question(number):
    return f"Where can I find the report number {number} for the last quarter, and who approved it?"


def talkers(workspaces, users, *permissions, headers=None):
    """They ask in turn, each with a token of their own unless there are `headers`."""

    def talker(ws, user):
        token = ws.token(user, *permissions, exp=2**32)
        return Talker(ws, user, headers or {"Authorization": f"Bearer {token}"})

    return deque(talker(ws, f"user-{n}") for n in range(users) for ws in workspaces)


def _posting(http, url, body_of):
    async def ask(talker):
        body = msgspec.json.encode(body_of(talker))
        headers = talker.headers | {"Content-Type": "application/json"}
        async with http.post(url, data=body, headers=headers) as got:
            assert b"shared folder" in await got.read(), (got.status, await got.text())

    return ask


def by_completion(http, system):
    return _posting(http, f"{system.url}/v1/chat/completions", lambda talker: talker.completion)


@asynccontextmanager
async def by_new_connections(gateway):
    """They open one by one, or the first worker to wake would accept them all."""
    turn, tracing = asyncio.Lock(), aiohttp.TraceConfig()

    async def wait_for_turn(*_):
        async with turn:
            await asyncio.sleep(CONNECT_EVERY_S)

    tracing.on_connection_create_start.append(wait_for_turn)
    async with aiohttp.ClientSession(trace_configs=[tracing]) as http:
        yield by_completion(http, gateway)


def by_event(http, letopis):
    return _posting(http, f"{letopis.url}/events?wait=true", lambda talker: talker.event)


@asynccontextmanager
async def by_nats(letopis):
    credentials, waiting = dict(letopis.credentials), {}
    client = await nats.connect(credentials.pop("url"), **credentials)
    jetstream = client.jetstream()

    async def on_reply(message):
        reply = msgspec.json.decode(message.data)
        if asked := waiting.pop(reply.get("requestId"), None):
            asked.set_result(reply["text"])

    async def ask(talker):
        event = talker.event
        reply = waiting[event["id"]] = asyncio.Future()
        await jetstream.publish(f"ai.in.{talker.ws.name}", msgspec.json.encode(event))
        assert await reply == ANSWER

    # Through a JetStream consumer, so that a reply counts only once it is stored.
    await jetstream.subscribe("ai.out.*", cb=on_reply, ordered_consumer=True, deliver_policy="new")
    yield ask
    await client.close()
