"""Whose chunk it is, and where it belongs."""

import re
from collections.abc import Mapping
from urllib.parse import unquote_to_bytes

from domain.errors import Refusal
from services.calls.chunks import Place

MAX_ID_CHARACTERS = 200
LATEST_S = 31 * 24 * 3600

DESCRIPTIONS = {
    "X-Room-Name": "`<workspace>_<meetingId>`, percent-encoded",
    "X-Participant": "the speaker's user id, percent-encoded",
    "X-Start-Time": f"seconds into the meeting, from 0 to {LATEST_S}, such as 12.5",
    "X-End-Time": f"seconds into the meeting, from X-Start-Time to {LATEST_S}, such as 17.25",
}
_NUMBER = re.compile(r"\+?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def place_of(headers: Mapping[str, str], workspace: str) -> Place:
    room, user_id = _text(headers, "X-Room-Name"), _text(headers, "X-Participant")
    start = _seconds(headers, "X-Start-Time", 0)
    end = _seconds(headers, "X-End-Time", start)
    if len(user_id) > MAX_ID_CHARACTERS:
        raise Refusal("invalid_request", f"`X-Participant` is over {MAX_ID_CHARACTERS} characters.")
    if "_" not in room:
        raise _expected("X-Room-Name")
    # A workspace's id may hold `_` too, so only the token can say where it ends.
    if not room.startswith(prefix := f"{workspace}_"):
        raise Refusal("not_found", f"With this token, `X-Room-Name` must begin with {prefix!r}.")
    return Place(room.removeprefix(prefix), user_id, start, end)


def _text(headers: Mapping[str, str], name: str) -> str:
    try:
        text = unquote_to_bytes(headers.get(name, "").strip(" \t").encode("latin-1")).decode()
    except UnicodeDecodeError:
        raise Refusal("invalid_request", f"`{name}` is not percent-encoded UTF-8.") from None
    if not text:
        raise _expected(name)
    return text


def _seconds(headers: Mapping[str, str], name: str, earliest: float) -> float:
    text = headers.get(name, "").strip()
    if not (len(text) < 100 and _NUMBER.fullmatch(text) and earliest <= float(text) <= LATEST_S):
        raise _expected(name)
    return float(text)


def _expected(name: str) -> Refusal:
    return Refusal("invalid_request", f"Expected the header `{name}`: {DESCRIPTIONS[name]}.")
