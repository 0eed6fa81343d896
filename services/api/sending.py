"""Responses that are written as their request goes on, and that notice when the caller leaves."""

import asyncio
import io
from collections.abc import Awaitable, Callable
from typing import IO

import msgspec
from litestar.types import ASGIApp, Receive, Scope, Send

from domain.errors import Failure, Refusal, Unavailable
from services.api.errors import failure_of

_PIECE_BYTES = 256 * 1024
_EVENT_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),  # or nginx holds the events back
]


class Sender:
    """The status goes out with the first thing sent, so until then an error is an ordinary one."""

    def __init__(self, send: Send) -> None:
        self.has_begun = False
        self.headers: list[tuple[bytes, bytes]] = []
        self._send = send

    async def json(self, value: object) -> None:
        body = msgspec.json.encode(value)
        length = (b"content-length", b"%d" % len(body))
        await self._begin([(b"content-type", b"application/json"), length])
        await self._send({"type": "http.response.body", "body": body, "more_body": False})

    async def file(self, file: IO[bytes], content_type: bytes) -> None:
        length = (b"content-length", b"%d" % file.seek(0, io.SEEK_END))
        await self._begin([(b"content-type", content_type), length])
        file.seek(0)
        while data := file.read(_PIECE_BYTES):
            await self._send({"type": "http.response.body", "body": data, "more_body": True})
            await asyncio.sleep(0)  # a quick reader would never let anything else run
        await self._send({"type": "http.response.body", "body": b"", "more_body": False})

    async def events(self, data: bytes, *, is_last: bool = False) -> None:
        if not self.has_begun:
            await self._begin(_EVENT_HEADERS)
        await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})

    async def _begin(self, headers: list[tuple[bytes, bytes]]) -> None:
        self.has_begun, headers = True, [*self.headers, *headers]
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})


KEEP_ALIVE = b":\n\n"


def event(value: object, name: str | None = None) -> bytes:
    heading = b"event: %b\n" % name.encode() if name else b""
    return b"%bdata: %b\n\n" % (heading, msgspec.json.encode(value))


def sending(
    write: Callable[[Sender], Awaitable[None]],
    error_event: Callable[[Failure], bytes] | None = None,
) -> ASGIApp:
    """`write` is cancelled if the caller leaves."""

    async def respond(_: Scope, receive: Receive, send: Send) -> None:
        sender = Sender(send)
        try:
            await _until_left(write(sender), receive)
        except (Refusal, Unavailable) as error:
            if not (sender.has_begun and error_event):
                raise
            await sender.events(error_event(failure_of(error)), is_last=True)

    return respond


async def _until_left(writing: Awaitable[None], receive: Receive) -> None:
    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        left.reschedule(0)

    try:
        async with asyncio.timeout(None) as left:
            watching = asyncio.create_task(watch())
            try:
                await writing
            finally:
                watching.cancel()
    except TimeoutError:
        if not left.expired():
            raise
