"""Tool calls that a model writes into its text."""

import re
from typing import Any, NamedTuple

import msgspec

from domain.dialogue.turns import as_data

_CLOSING_TAG = "</tool_call>"
_MARKS = re.compile(rf'\\.|["{{}}\[\]]|{_CLOSING_TAG}', re.DOTALL)
_NAME = re.compile(r'"name"\s*:\s*"([^"\\]{1,200})"')


class InlineCall(NamedTuple):
    name: str
    arguments: str


class CallText:
    """Finds a call's end: its closing tag or, for a tag that has none, the end of its JSON."""

    def __init__(self, tag: str) -> None:
        self._tag = tag
        self._pieces: list[str] = []
        self._depth = 0
        self._in_string = self._escaping = False

    @property
    def as_written(self) -> str:
        return "".join([self._tag, *self._pieces])

    def read(self, text: str, at: int, end: int) -> int | None:
        """Takes `text[at:end]`, up to the call's end if that is there, which it then returns."""
        scanned, closed_at = at + self._escaping, None
        for found in _MARKS.finditer(text, scanned, end):
            scanned, mark = found.end(), found[0]
            if mark == '"':
                self._in_string = not self._in_string
            elif not self._in_string and not mark.startswith("\\"):
                self._depth += (mark in "{[") - (mark in "}]")
                if mark == _CLOSING_TAG or (self._depth <= 0 and self._tag != "<tool_call>"):
                    closed_at = scanned
                    break
        self._escaping = scanned < end and text[end - 1] == "\\"
        self._pieces.append(text[at : closed_at or end])
        return closed_at

    def calls(self) -> list[InlineCall]:
        body = "".join(self._pieces).removesuffix(_CLOSING_TAG)
        try:
            value = msgspec.json.decode(body.strip().strip("`").removeprefix("json"))
            return [_call_of(each) for each in (value if isinstance(value, list) else [value])]
        except msgspec.DecodeError, RecursionError, LookupError, TypeError, AttributeError:
            name = _NAME.search(body)
            return [InlineCall(name[1] if name else "", f"{body}…")]  # so that it reads as no JSON


def _call_of(fields: dict[str, Any]) -> InlineCall:
    fields = fields["function"] if isinstance(fields.get("function"), dict) else fields
    arguments = fields.get("arguments", fields.get("parameters")) or {}
    text = arguments if isinstance(arguments, str) else as_data(arguments)
    return InlineCall(str(fields["name"]), text)
