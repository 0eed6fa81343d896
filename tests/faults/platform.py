"""A platform with the least of rights. It sends until it is acknowledged, and keeps the record."""

import asyncio
import itertools
import json
import random
from collections import Counter, defaultdict
from contextlib import suppress

import aiohttp
import nats
import nats.errors

from tests.faults.provider import TOOL
from tests.support.meetings import Meeting
from tests.support.speech import encoded, tone
from tests.support.workspace import Workspace, channel, direct, event, subscription

WORKSPACES = 6
TIGHT = 0  # the workspace that is always about to run out
PLAN = 20_000
TURNS = 5
SOUND = encoded(tone(2, 8000), 8000)
CHUNK_TOKENS = 3
ENDINGS = "reply.posted", "request.failed", "transcript.ready", "transcript.dropped"


class Platform:
    def __init__(self, cluster, seed):
        self.questions, self.chunks = {}, {}  # what was acknowledged: by request id
        self.purchased, self.said = Counter(), []
        self.received = defaultdict(dict)  # each ending, by its request and then by its bytes
        self.repeats = 0
        self._cluster, self._chance = cluster, random.Random(seed)
        self._numbers, self._ended = itertools.count(), defaultdict(asyncio.Event)
        self.workspaces = [
            Workspace(cluster.http, self._api, name=f"ws{n}") for n in range(WORKSPACES)
        ]
        self.neighbour = Workspace(
            cluster.http, self._api, name="noisy12"
        )  # in the partition of ws1

    @property
    def count(self):
        return len(self.questions) + len(self.chunks)

    @property
    def unended(self):
        return [each for each in (*self.questions, *self.chunks) if each not in self.received]

    async def connect(self):
        async def ignore(_):
            pass

        urls = self._cluster.urls("platform").split(",")
        self.nats = await nats.connect(
            urls, error_cb=ignore, max_reconnect_attempts=-1, reconnect_time_wait=0.5
        )
        for number, ws in enumerate(self.workspaces):
            await self.post(ws, subscription(PLAN if number == TIGHT else None))
            await self.post(ws, event("meeting.started", meetingId="m"))

    async def read_outbox(self):
        jetstream = self.nats.jetstream(prefix="outbox")
        outbox = await jetstream.pull_subscribe_bind("platform", "OUTBOX")
        while True:
            try:
                for message in await outbox.fetch(64, timeout=0.3):
                    if (sent := json.loads(message.data))["type"] in ENDINGS:
                        self.repeats += message.data in self.received[sent["requestId"]]
                        self.received[sent["requestId"]][message.data] = sent
                        self._ended[sent["requestId"]].set()
                    await message.ack()
            except TimeoutError, nats.errors.Error:
                await asyncio.sleep(0.02)

    async def act(self, goes_on):
        """One user after another, each with a few questions or chunks."""
        while goes_on():
            ws, user = self._chance.choice(self.workspaces), f"user-{self._chance.randrange(200)}"
            conversation, speaks = f"dm-{next(self._numbers)}", self._chance.random() < 0.15
            ran_out = False
            for _ in range(TURNS):
                request_id = await (
                    self.speak(ws, user) if speaks else self.ask(ws, user, conversation)
                )
                if request_id:
                    await self.until_ended(request_id, 15)
                endings = self.received.get(request_id, ())
                ran_out |= not request_id or any(b"tokens_exhausted" in each for each in endings)
            if ran_out:
                tokens = self._chance.randrange(2000, 12_000)
                await self.post(
                    ws, event("tokens.purchased", tokens=tokens), self._chance.randint(1, 2)
                )
                self.purchased[ws.name] += tokens

    async def keep_saying(self, goes_on):
        """In one channel, each message after the one before, so that their order can be checked."""
        while goes_on():
            if len(self.said) % 200 == 20:  # a backlog, which the channel has to overtake
                burst = [channel("x", conversationId=f"noise-{n}") for n in range(400)]
                # A slow machine takes more than one try's time for it, so it is not sent again.
                await self._try(self.neighbour.call("POST", "/events", burst))
            await self.post(self.workspaces[1], channel(text := str(len(self.said))))
            self.said.append(text)
            await asyncio.sleep(0.2)

    async def until_ended(self, request_id, patience_s):
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ended[request_id].wait(), patience_s)

    async def ask(self, ws, user, conversation):
        name = f"q{next(self._numbers)}"
        text = f"{name} {TOOL}" if self._chance.random() < 0.15 else name
        question = direct(text, user, id=name, conversationId=conversation)
        await self.post(ws, question, 1 + (self._chance.random() < 0.05))
        self.questions[name] = text
        return name

    async def speak(self, ws, user):
        start = next(self._numbers)
        data, meeting = SOUND + b"CHUNK c%d;" % start, Meeting(ws, "m")
        while not (answer := await self._try(meeting.post(data, start, user))):
            await asyncio.sleep(0.3)
        if answer.status == 402:
            return None
        assert answer.status == 202, answer.json
        self.chunks[answer.json["requestId"]] = ws.name, f"c{start}"
        return answer.json["requestId"]

    async def post(self, ws, sent, times=1):
        while times:
            if self._chance.random() < 0.5:
                answer = await self._try(ws.call("POST", "/events", sent))
                assert not answer or answer.status == 202, answer.json
            else:
                answer = await self._publish(ws, sent)
            times -= bool(answer)
            await asyncio.sleep(0 if answer else 0.2)

    async def _publish(self, ws, sent):
        try:
            return await self.nats.jetstream().publish(
                f"ai.in.{ws.name}", json.dumps(sent).encode(), 2
            )
        except TimeoutError, nats.errors.Error:
            if self._chance.random() < 0.2:  # its node may be cut off
                await self.nats.force_reconnect()

    async def _try(self, call):
        """None where it is to be sent again."""
        with suppress(aiohttp.ClientError, TimeoutError):
            answer = await asyncio.wait_for(call, 5)
            return None if answer.status in (429, 503) else answer

    def _api(self):
        return f"http://127.0.0.1:{self._chance.choice(self._cluster.replicas['api']).variables['PORT']}"
