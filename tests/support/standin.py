"""A stand-in for a provider, OpenAI-compatible, Ollama or GigaChat, which tallies its tokens."""

import asyncio
import socket
import time
from collections import defaultdict, deque
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from aiohttp import web

from tests.support.answers import TALLY, Gate, Streamed, calling, completion, error, recording
from tests.support.gigachat_wire import GigaChatWire
from tests.support.ollama_wire import OllamaWire
from tests.support.openai_wire import OpenAIWire
from tests.support.speech import Ear

__all__ = ["Gate", "Streamed", "calling", "completion", "error", "recording", "serve_standin"]


@dataclass
class Call:
    body: dict
    headers: dict
    peer: tuple  # the same for calls that share a connection
    at: float = field(default_factory=time.monotonic)
    tokens: int = 0
    disconnected: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def system(self):
        return next(iter(self._contents("system")), "")

    @property
    def turns(self):
        return self._contents("user", "assistant", "tool", "function")

    @property
    def results(self):
        return self._contents("tool", "function")

    @property
    def question(self):
        asked = self._contents("user") or [""]
        return (asked[-1].splitlines() or [""])[-1]

    @property
    def prompt_tokens(self):
        texts = [each.get("content") or "" for each in self.body["messages"]]
        return sum(len(text.encode()) // 4 + 4 for text in texts)

    def _contents(self, *roles):
        messages = self.body["messages"]
        return [each.get("content") or "" for each in messages if each["role"] in roles]

    def count(self, usage):
        """Records the usage that the answer reports."""
        if usage is TALLY:
            body = self.body
            limit = body.get("max_tokens") or body.get("max_completion_tokens")
            completion = min(150, limit or body["options"]["num_predict"])
            usage = {"prompt_tokens": self.prompt_tokens, "completion_tokens": completion}
        counts = ((usage or {}).get(name) for name in ("prompt_tokens", "completion_tokens"))
        self.tokens = sum(count for count in counts if isinstance(count, int))
        return usage


class StandIn:
    """Answers `Re: <question>`, unless the question has a script, or `respond` gives a step."""

    def __init__(self):
        self.url = None
        self.gigachat = GigaChatWire()
        self.ollama = OllamaWire()
        self.ear = Ear()
        self.calls = []
        self.delay_s = 0
        self.respond = None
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

    async def _as_openai(self, request):
        return await self._answer(request, await _call_of(request), OpenAIWire())

    async def _as_openai_at_ollama(self, request):
        if not self.ollama.takes_openai_calls:
            raise web.HTTPNotFound
        return await self._as_openai(request)

    async def _as_strict(self, wire, request):
        call = await _call_of(request)
        if (objection := wire.objection(call)) is not None:
            return objection
        return await self._answer(request, call, wire)

    async def _answer(self, request, call, wire):
        self.calls.append(call)
        script = self._scripts[call.question]
        step = script.popleft() if script else self.respond and self.respond(call)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.delay_s)
            if isinstance(step, Gate):
                await step.pass_through()
            if step is None or isinstance(step, Gate):
                step = Streamed("Re:", f" {call.question[:8]}", call.question[8:80])
            if isinstance(step, Streamed):
                return await _play(request, call, wire, step)
            return await _send(request, step)
        except asyncio.CancelledError, ConnectionError:
            call.disconnected.set()
            raise asyncio.CancelledError from None
        finally:
            self.in_flight -= 1


async def _call_of(request):
    peer = request.transport.get_extra_info("peername")
    return Call(await request.json(), dict(request.headers), peer)


async def _send(request, response):
    await response.prepare(request)
    await response.write_eof()
    return response


async def _play(request, call, wire, step):
    stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    if call.body.get("stream") or any(isinstance(part, bytes) for part in step.parts):
        await stream.prepare(request)
    for part in step.parts:
        if isinstance(part, Gate):
            await part.pass_through()
        elif isinstance(part, float | int):
            await asyncio.sleep(part)
        elif stream.prepared:
            await stream.write(part if isinstance(part, bytes) else wire.chunk(part))
    if not step.end:
        request.transport.close()
        return stream
    deltas, usage = [part for part in step.parts if isinstance(part, dict)], call.count(step.usage)
    if not stream.prepared:
        return await _send(request, web.json_response(wire.whole(deltas, step.finish, usage)))
    await stream.write_eof(wire.ending(call, deltas, step.finish, usage))
    return stream


@asynccontextmanager
async def serve_standin(tls=None):
    standin, app = StandIn(), web.Application(client_max_size=2**25)
    app.router.add_post("/v1/chat/completions", standin._as_openai)
    app.router.add_post("/v1/audio/transcriptions", standin.ear.answer)
    app.router.add_post(
        "/gigachat/v1/chat/completions", partial(standin._as_strict, standin.gigachat)
    )
    app.router.add_get("/ollama/", standin.ollama.greet)
    app.router.add_post("/ollama/v1/chat/completions", standin._as_openai_at_ollama)
    app.router.add_post("/ollama/api/chat", partial(standin._as_strict, standin.ollama))
    app.router.add_post("/gigachat/oauth", standin.gigachat.sign_in)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener, ssl_context=tls).start()
    origin = f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
    standin.url, standin.gigachat.url = f"{origin}/v1", f"{origin}/gigachat"
    standin.ollama.url = f"{origin}/ollama"
    try:
        yield standin
    finally:
        await runner.cleanup()
