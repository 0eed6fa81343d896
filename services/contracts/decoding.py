"""Reads the JSON that others send, or says what is wrong with it."""

import codecs
import re
from collections.abc import Mapping

import msgspec

from domain.errors import Code, Refusal
from domain.nesting import MAX_DEPTH, is_too_deep

MOST_SEARCHED_BYTES = 512 * 1024  # so that a refusal stays quick
TIME_HINTS = dict.fromkeys(
    ("`$.at`", "`$.periodStart`", "`$.periodEnd`"),
    " A time is RFC 3339 with an offset, as in 2026-08-01T00:00:00Z.",
)

_ESCAPE = re.compile(rb"(?i)\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]))")


def decode_json[T](
    decoder: msgspec.json.Decoder[T],
    data: bytes,
    code: Code = "invalid_event",
    hints: Mapping[str, str] = TIME_HINTS,
) -> T:
    """`hints` say what a field takes, by its place."""
    if is_too_deep(data):
        raise Refusal(code, f"The JSON is nested too deeply: the limit is {MAX_DEPTH} levels.")
    try:
        return decoder.decode(data.removeprefix(codecs.BOM_UTF8))
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at ")
        hint = hints.get(place, "")
        message = f"{problem[:200]}{f' at {place}' if place else ''}.{hint}"
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        message = f"Expected JSON in UTF-8: {_fault_in(data, error)}."
    raise Refusal(code, message)


def _fault_in(data: bytes, error: Exception) -> str:
    if not data.removeprefix(codecs.BOM_UTF8).strip():
        return "it is empty"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell writes files
        return "it is UTF-16"
    for escape in _ESCAPE.finditer(data) if len(data) <= MOST_SEARCHED_BYTES else ():
        if escape[1]:  # as JavaScript leaves where it cuts a text
            return f"byte {escape.start()} begins half of a character, such as an emoji"
    return str(error) if isinstance(error, msgspec.DecodeError) else "a byte is not UTF-8"
