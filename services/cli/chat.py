"""`letopis chat`: a direct chat from the terminal, over the HTTP API."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import suppress
from uuid import uuid4

import aiohttp
import msgspec
from rich.console import Console

from domain.errors import Refusal
from domain.ledger.windows import Standing
from services.cli.calling import claim_of, printable, read, session_with
from services.contracts.inbound import MessagePosted, RequestCancelled
from services.contracts.outbound import LiveText
from services.contracts.resources import AIRequest


class _Screen:
    """Shows one reply as it grows."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._thinking = console.status("Thinking")
        self._thinking.start()
        self._shown = ""

    def show(self, offset: int, text: str) -> None:
        self._thinking.stop()
        if offset == 0 and self._shown and not text.startswith(self._shown):
            self.end_line()  # a new attempt, or a new round
        self._console.file.write(printable(text[len(self._shown) - offset :]))
        self._console.file.flush()
        self._shown = self._shown[:offset] + text

    def end_line(self) -> None:
        self._thinking.stop()
        if self._shown:
            self._console.print()
        self._shown = ""


def run_chat(url: str, token: str, level: str | None, question: str | None) -> bool:
    """Returns whether every question was answered."""
    user_id = claim_of(token, "sub")
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    conversation_id, all_answered = f"terminal-{uuid4()}", True

    for text in [question] if question else _typed():
        event = MessagePosted(
            id=str(uuid4()),
            user_id=user_id,
            conversation_id=conversation_id,
            kind="direct",
            text=text.encode(errors="replace").decode(),
            level=level,
        )
        try:
            request, window = asyncio.run(_ask(url.rstrip("/"), token, event, _Screen(console)))
        except Refusal as refusal:
            print(f"{refusal.failure.code}: {refusal}", file=sys.stderr)
            all_answered = False
            continue
        for proposal in request.reply.proposals if request.reply else ():
            shown = msgspec.json.encode(proposal).decode()
            console.print(f"Proposed: {printable(shown)}")
        if request.reply and request.reply.cut_off:
            console.print("[The reply was cut off.]", style="dim")
        console.print(_cost(request, window), style="dim")
    return all_answered


def _typed() -> Iterator[str]:
    if interactive := sys.stdin.isatty():
        import readline  # noqa: F401  (gives `input` its line editing)

        print("Type a question. Ctrl-C stops an answer, and Ctrl-D ends the chat.")
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            if line := input("> " if interactive else "").strip():
                yield line


def _cost(request: AIRequest, window: Standing) -> str:
    left = "no limit" if window.available is None else f"{window.available:,} left"
    return (
        f"[{request.billed_tokens:,} tokens billed: {request.prompt_tokens:,} in, "
        f"{request.completion_tokens:,} out, at level {request.level}; {left}]"
    )


async def _ask(
    url: str, token: str, event: MessagePosted, screen: _Screen
) -> tuple[AIRequest, Standing]:
    try:
        async with session_with(url, token) as http:
            request = await _answer(http, url, event, screen)
            return request, await read(await http.get(f"{url}/api/v1/window"), Standing)
    finally:
        screen.end_line()


async def _answer(
    http: aiohttp.ClientSession, url: str, event: MessagePosted, screen: _Screen
) -> AIRequest:
    waiting = f"{url}/events?wait=true"
    following = asyncio.create_task(
        _follow(http, f"{url}/api/v1/requests/{event.id}/stream", screen)
    )
    try:
        request = await read(await http.post(waiting, data=msgspec.json.encode(event)), AIRequest)
    except asyncio.CancelledError:  # Ctrl-C
        cancel = RequestCancelled(id=str(uuid4()), request_id=event.id)
        return await read(await http.post(waiting, data=msgspec.json.encode(cancel)), AIRequest)
    finally:
        following.cancel()
    screen.show(0, request.reply.text if request.reply else "")
    return request


async def _follow(http: aiohttp.ClientSession, url: str, screen: _Screen) -> None:
    """Only for the look of it: the answer to the question itself holds the whole reply."""
    with suppress(aiohttp.ClientError, msgspec.DecodeError):
        while (response := await http.get(url)).status == 404:  # the question is on its way
            await response.read()
            await asyncio.sleep(0.05)
        async with response:
            async for line in response.content:
                if line.startswith(b"data:"):
                    piece = msgspec.json.decode(line.removeprefix(b"data:"), type=LiveText)
                    screen.show(piece.offset, piece.text)
