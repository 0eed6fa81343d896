"""The sample workspace: `letopis demo` plays one side of its script, and the mock the other."""

from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from services.settings.loading import PACKAGED
from services.settings.yaml_file import read_yaml

SAMPLE_WORKSPACE = "letopis-sample"
SAMPLE_CONFIG = PACKAGED / "sample" / "letopis.yaml"


class Exchange(Struct, forbid_unknown_fields=True):
    ask: str
    answer: str
    thread: bool = False  # which grows from the last question at the top level
    task: dict[str, Any] | None = None  # that the answer proposes


class Person(Struct, forbid_unknown_fields=True):
    name: str
    department: str
    chats: list[list[Exchange]]
    profile: dict[str, Any]


class Line(Struct, forbid_unknown_fields=True):
    by: str
    says: str

    @property
    def samples(self) -> bytes:
        """Noise, made of its own bytes: the mock knows it by them."""
        return self.says.encode() * 40


class Meeting(Struct, forbid_unknown_fields=True):
    lines: list[Line]
    summary: str


class Script(Struct, forbid_unknown_fields=True):
    departments: dict[str, dict[str, str]]
    people: dict[str, Person]
    small_talk: list[Exchange]
    meetings: dict[str, Meeting]


@cache
def load_sample() -> Script:
    return msgspec.convert(read_yaml(PACKAGED / "sample" / "script.yaml", {}), Script, strict=False)
