"""A reply in the making, as server-sent events that each hold all of it so far, in HTML."""

import asyncio
from collections.abc import AsyncIterator
from time import monotonic

import msgspec
from litestar import get
from litestar.params import FromQuery
from litestar.response import Stream

from services.console.api import Api, Declined, segment
from services.console.markdown import as_html
from services.console.visit import Visit
from services.contracts.outbound import LiveText
from services.contracts.resources import AIRequest, Level

SHORTEST_PAUSE_S = 0.05
PAUSE_PER_RENDERING = 20  # so that a long reply takes a twentieth of a core at most


class _Reply:
    def __init__(self) -> None:
        self.text = ""
        self.ended: AIRequest | None = None
        self.news = asyncio.Event()

    async def hear(self, api: Api, request_id: str) -> None:
        """Until it ends or the stream breaks off, and then the browser comes again."""
        try:
            async with api.open("GET", f"/api/v1/requests/{segment(request_id)}/stream") as opened:
                async for event in opened.pieces:
                    name, _, data = event.partition(b"data: ")
                    if name == b"event: end\n":
                        self.ended = msgspec.json.decode(data, type=AIRequest)
                    elif data and not name:
                        piece = msgspec.json.decode(data, type=LiveText)
                        self.text = self.text[: piece.offset] + piece.text
                    self.news.set()
        except Declined:
            return
        finally:
            self.news.set()


@get("/chat/reply")
async def get_reply(visit: Visit, id: FromQuery[str]) -> Stream:
    await visit.api.get(AIRequest, f"/api/v1/requests/{segment(id)}")  # for an error's status
    headers = {"X-Accel-Buffering": "no"}  # or nginx holds the events back
    return Stream(_events(visit, id), media_type="text/event-stream", headers=headers)


async def _events(visit: Visit, request_id: str) -> AsyncIterator[bytes]:
    reply, shown = _Reply(), ""
    hearing = asyncio.create_task(reply.hear(visit.api, request_id))
    try:
        while await reply.news.wait() and not hearing.done():
            reply.news.clear()
            if reply.text == shown:
                yield b":\n\n"
                continue
            shown, began = reply.text, monotonic()
            html = await asyncio.to_thread(as_html, shown)
            pause_s = max(SHORTEST_PAUSE_S, (monotonic() - began) * PAUSE_PER_RENDERING)
            yield _event("text", html)
            await asyncio.wait([hearing], timeout=pause_s)
        await hearing
        if reply.ended:
            levels = await visit.api.get(list[Level], "/levels")
            yield _event("end", await visit.fragment("ended", request=reply.ended, levels=levels))
    finally:
        hearing.cancel()


def _event(name: str, html: str) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), msgspec.json.encode(str(html)))
