"""A provider that can be made to fail, and that signs each answer with what it cost."""

import asyncio
import json
import random
import re
import socket
import time
from collections import defaultdict
from contextlib import asynccontextmanager

from aiohttp import web

TOOL = "with a task"


class Provider:
    def __init__(self, seed):
        self.trouble = None  # or "fail", "stall" or "throttle"
        self.tokens = []  # of each answer, by the number that it is signed with
        self.asked_at = defaultdict(list)  # by the id of a question or a chunk
        self.costs = defaultdict(list)  # by question, and under None those of extractions
        self.delay_s = 0.02
        self._chance = random.Random(seed)

    async def chat(self, request):
        body = await request.json()
        system, *_, last = (each.get("content") or "" for each in body["messages"])
        is_extraction = system.startswith("You keep an employee")
        asked = [each["content"] for each in body["messages"] if each["role"] == "user"][-1]
        if question := None if is_extraction else re.findall(r"\bq\d+", asked)[-1]:
            self.asked_at[question].append(time.monotonic())
        if (refusal := await self._meet_trouble(request)) is not None:
            return refusal

        # Nearly all that was held, or a limit that is too soft would go unnoticed.
        prompt = sum(len(each.get("content") or "") for each in body["messages"])
        prompt += len(json.dumps(body.get("tools", ""), separators=",:")) * 9 // 10
        usage = {
            "prompt_tokens": prompt,
            "completion_tokens": self._chance.randint(1, body["max_tokens"]),
        }
        message = {"content": (signature := f"answer {len(self.tokens)}.")}
        self.tokens.append(sum(usage.values()))
        self.costs[question].append(self.tokens[-1])
        if is_extraction:
            message = {"content": json.dumps({"summary": "Asks a lot."})}
        elif last.endswith(TOOL) and body.get("tools"):
            call = {"name": "propose_task", "arguments": json.dumps({"title": signature})}
            message = {"tool_calls": [{"id": "c", "type": "function", "function": call}]}
        choice = {"message": message, "finish_reason": "stop"}
        return web.json_response({"choices": [choice], "usage": usage})

    async def hear(self, request):
        name = re.search(rb"CHUNK (\w+);", await request.read())[1].decode()
        self.asked_at[name].append(time.monotonic())
        refusal = await self._meet_trouble(request)
        return web.json_response({"text": name}) if refusal is None else refusal

    async def _meet_trouble(self, request):
        await asyncio.sleep(self.delay_s * 2 * self._chance.random())
        if self.trouble is None or self._chance.random() < 0.3:
            return None
        if self.trouble == "throttle":
            return web.Response(status=429, headers={"Retry-After": "1"})
        if self.trouble == "fail":
            return web.Response(status=self._chance.choice([500, 502, 503]))
        await (stream := web.StreamResponse()).prepare(request)
        await stream.write(b'data: {"choices": [{"delta": {"content": "Half an"}}]}\n\n')
        await asyncio.sleep(5)
        request.transport.close()
        return stream


@asynccontextmanager
async def serve_provider(seed):
    provider, app = Provider(seed), web.Application()
    app.router.add_post("/chat/completions", provider.chat)
    app.router.add_post("/audio/transcriptions", provider.hear)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
    await runner.setup()
    await web.SockSite(runner, listener := socket.create_server(("127.0.0.1", 0))).start()
    provider.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        yield provider
    finally:
        await runner.cleanup()
