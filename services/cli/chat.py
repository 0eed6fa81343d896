"""`letopis chat`: a direct chat from the terminal, over the HTTP API."""

import asyncio
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar
from uuid import uuid4

import aiohttp
import jwt
import msgspec
from rich.console import Console

from domain.errors import Refusal, SetupError
from services.contracts.inbound import MessagePosted
from services.contracts.resources import AIRequest, Error, Window

Answer = TypeVar("Answer")

# A model's text must not be able to drive the terminal.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def run_chat(url: str, token: str, level: str | None, question: str | None) -> bool:
    """Returns whether every question was answered."""
    try:
        user_id = jwt.decode(token, options={"verify_signature": False})["sub"]
    except (jwt.InvalidTokenError, KeyError):
        raise SetupError("--token is not a bearer token of Letopis.") from None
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
            with console.status("Thinking"):
                request, window = asyncio.run(_ask(url.rstrip("/"), token, event))
        except Refusal as refusal:
            print(f"{refusal.failure.code}: {refusal}", file=sys.stderr)
            all_answered = False
            continue
        console.print(_CONTROL_CHARACTERS.sub("", request.reply.text if request.reply else ""))
        console.print(_cost(request, window), style="dim")
    return all_answered


def _typed() -> Iterator[str]:
    if interactive := sys.stdin.isatty():
        import readline  # noqa: F401  (gives `input` its line editing)

        print("Type a question. Ctrl-D ends the chat.")
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            if line := input("> " if interactive else "").strip():
                yield line


def _cost(request: AIRequest, window: Window) -> str:
    left = "no limit" if window.available is None else f"{window.available:,} left"
    return (
        f"[{request.billed_tokens:,} tokens billed: {request.prompt_tokens:,} in, "
        f"{request.completion_tokens:,} out, at level {request.level}; {left}]"
    )


async def _ask(url: str, token: str, event: MessagePosted) -> tuple[AIRequest, Window]:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    no_limit = aiohttp.ClientTimeout(total=None, sock_connect=10)
    try:
        async with aiohttp.ClientSession(headers=headers, timeout=no_limit) as http:
            asked = await http.post(f"{url}/events?wait=true", data=msgspec.json.encode(event))
            request = await _read(asked, AIRequest)
            return request, await _read(await http.get(f"{url}/api/v1/window"), Window)
    except aiohttp.ClientError:
        raise SetupError(f"No Letopis answers at {url}. Start one, or give --url.") from None
    except msgspec.DecodeError:
        raise SetupError(f"What answers at {url} is not Letopis.") from None


async def _read(response: aiohttp.ClientResponse, kind: type[Answer]) -> Answer:
    body = await response.read()
    if response.status != 200:
        error = msgspec.json.decode(body, type=Error).error
        raise Refusal(error.code, error.message)
    return msgspec.json.decode(body, type=kind)
