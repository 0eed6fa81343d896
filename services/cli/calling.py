"""What the commands that talk to a running Letopis have in common."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
import jwt
import msgspec

from domain.errors import Refusal, SetupError
from services.contracts.resources import Error

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LONGEST_EVENT_BYTES = 4 * 1024 * 1024


def printable(text: str) -> str:
    """A model's text must not be able to drive the terminal."""
    return _CONTROL_CHARACTERS.sub("", text)


def claim_of(token: str, name: str) -> str:
    try:
        return str(jwt.decode(token, options={"verify_signature": False})[name])
    except jwt.InvalidTokenError, KeyError:
        raise SetupError("--token is not a bearer token of Letopis.") from None


@asynccontextmanager
async def session_with(url: str, token: str) -> AsyncIterator[aiohttp.ClientSession]:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    no_limit = aiohttp.ClientTimeout(total=None, sock_connect=10)
    try:
        async with aiohttp.ClientSession(
            headers=headers, timeout=no_limit, read_bufsize=_LONGEST_EVENT_BYTES
        ) as http:
            yield http
    except aiohttp.ClientError:
        raise SetupError(f"No Letopis answers at {url}. Start one, or give --url.") from None
    except msgspec.DecodeError:
        raise SetupError(f"What answers at {url} is not Letopis.") from None


async def read[Answer](response: aiohttp.ClientResponse, kind: type[Answer]) -> Answer:
    body = await response.read()
    if response.status not in (200, 202):
        error = msgspec.json.decode(body, type=Error).error
        raise Refusal.of(error)
    return msgspec.json.decode(body, type=kind)
