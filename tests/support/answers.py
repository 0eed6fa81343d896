"""What a test can tell the stand-in provider to do with a call."""

import asyncio
import json
import os
import re
import secrets
from pathlib import Path

import pytest
from aiohttp import web

TALLY = sentinel("TALLY")


class Gate:
    """Holds a call until it is opened."""

    def __init__(self):
        self.reached, self.opened = asyncio.Event(), asyncio.Event()

    async def pass_through(self):
        self.reached.set()
        await self.opened.wait()


class Streamed:
    """An answer in parts, sent in the caller's protocol, and as one body if it asks for no stream.

    A part is a str (content), a dict (a delta in OpenAI's form), bytes (sent as they are), a float
    (seconds of silence) or a Gate. `usage` is a dict in OpenAI's form, or None to send none.
    Without `end`, the connection drops after the last part.
    """

    def __init__(self, *parts, finish="stop", usage=TALLY, end=True):
        self.parts = [{"content": part} if isinstance(part, str) else part for part in parts]
        self.finish, self.usage, self.end = finish, usage, end


def calling(*calls, text="", **options):
    """Native calls, each a name with its arguments as a dict or as raw text."""
    parts = [text] if text else []
    for index, (name, arguments) in enumerate(calls):
        raw = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        opening = {"id": f"call_{secrets.token_hex(6)}", "type": "function"}
        pieces = [
            opening | {"function": {"name": name, "arguments": ""}},
            {"function": {"arguments": raw[: len(raw) // 2]}},
            {"function": {"arguments": raw[len(raw) // 2 :]}},
        ]
        parts += [{"tool_calls": [{"index": index} | piece]} for piece in pieces]
    return Streamed(*parts, **{"finish": "tool_calls"} | options)


def completion(text="Noted.", **usage):
    body = {"choices": [{"message": {"role": "assistant", "content": text}}]}
    return web.json_response(body | ({"usage": usage} if usage else {}))


def error(status, headers=None, **fields):
    return web.json_response({"error": fields or {"message": "no"}}, status=status, headers=headers)


def shared_folder(name):
    shared = os.environ.get("SHARED_DIR")
    if not shared or not (folder := Path(shared, name)).is_dir():
        pytest.skip(f"SHARED_DIR does not name a folder with the {name}")
    return folder


def recording(name):
    """A recorded body, under the status that ends its name, or 200."""
    path = shared_folder("recordings") / name
    status = re.search(r"-([45]\d\d)$", path.stem)
    return web.Response(
        body=path.read_bytes(),
        status=int(status[1]) if status else 200,
        content_type="text/event-stream" if path.suffix == ".sse" else "application/json",
    )
