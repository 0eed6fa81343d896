"""A stand-in for an OpenAI-compatible provider, which keeps its own tally of tokens."""

import asyncio
import socket
import time
from collections import defaultdict, deque
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web


def completion(text="Noted.", **usage):
    body = {"choices": [{"message": {"role": "assistant", "content": text}}]}
    return web.json_response(body | ({"usage": usage} if usage else {}))


def error(status, headers=None, **fields):
    return web.json_response({"error": fields or {"message": "no"}}, status=status, headers=headers)


@dataclass
class Call:
    body: dict
    headers: dict
    at: float = field(default_factory=time.monotonic)
    tokens: int = 0

    @property
    def system(self):
        return self.body["messages"][0]["content"]

    @property
    def turns(self):
        return [message["content"] for message in self.body["messages"][1:]]

    @property
    def question(self):
        return self.turns[-1].splitlines()[-1]


class Gate:
    """Holds a call until it is opened."""

    def __init__(self):
        self.reached, self.opened = asyncio.Event(), asyncio.Event()


class StandIn:
    """Answers `Re: <question>`, unless the question has a script of responses and gates."""

    def __init__(self):
        self.url = None
        self.calls = []
        self.delay_s = 0
        self.in_flight = self.most_in_flight = 0
        self._scripts = defaultdict(deque)

    def script(self, question, *steps):
        self._scripts[question].extend(steps)

    def hold(self, question):
        self.script(question, gate := Gate())
        return gate

    def calls_for(self, text):
        return [call for call in self.calls if text in call.question]

    def last(self, text):
        return self.calls_for(text)[-1]

    async def _answer(self, request):
        self.calls.append(call := Call(await request.json(), dict(request.headers)))
        script = self._scripts[call.question]
        step = script.popleft() if script else None
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.delay_s)
            if isinstance(step, Gate):
                step.reached.set()
                await step.opened.wait()
            elif step is not None:
                return step
        finally:
            self.in_flight -= 1
        prompt = sum(len(each["content"].encode()) // 4 + 4 for each in call.body["messages"])
        output = min(150, call.body.get("max_tokens") or call.body["max_completion_tokens"])
        call.tokens = prompt + output
        return completion(
            f"Re: {call.question[:80]}", prompt_tokens=prompt, completion_tokens=output
        )


@asynccontextmanager
async def serve_standin():
    standin, app = StandIn(), web.Application(client_max_size=2**24)
    app.router.add_post("/v1/chat/completions", standin._answer)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener).start()
    standin.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    try:
        yield standin
    finally:
        await runner.cleanup()
