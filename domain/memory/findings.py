"""Reads what a model has found, from an answer as models really write it."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import json_repair

from domain.base import Value
from domain.dialogue.turns import as_object
from domain.memory.facts import CAPS, OBJECTS, Field, slot_of_key

FINISHED = "finishedProjects"
MAX_FINISHED = 100
MAX_DEPTH = 4
MAX_MENDED_CHARACTERS = 20_000

_NAMES = {slot_of_key(name): name for name in (*CAPS, FINISHED)}
_NOT_FACTS = {"accesslevel", "userid", "departmentid", "profile", "messages"}
_NOTHING = re.compile(
    r"\W*(?:null|n/a|unknown|unchanged|not (?:specified|provided|mentioned)|no (?:new \w+|changes?)"
    r"|неизвестно|не указано|без изменений|нет новой информации)?\W*",
    re.IGNORECASE,
)
_NO_NAME = {"none", "нет"}  # which a preference may well be
_OVER = {"finished", "completed", "done", "closed", "завершён", "завершен"}


class Finding(Value, frozen=True):
    field: Field
    key: str | None
    value: Any


class Findings(Value, frozen=True):
    found: list[Finding]
    finished: list[str]


def read_findings(answer: str) -> Findings | None:
    """None where it holds no whole object of the kind that was asked for."""
    if answer.strip().strip("`").removeprefix("json").strip() in ("[]", "null"):
        return Findings([], [])
    text = answer[answer.find("{") : answer.rfind("}") + 1] if "{" in answer else ""
    if (parsed := as_object(text) or _mended(text, answer)) is None:
        return None
    candidates = [_fields(each) for each in (parsed if isinstance(parsed, list) else [parsed])]
    if (fields := next((each for each in reversed(candidates) if each), None)) is None:
        is_empty = {} in candidates and (parsed or "{}" in "".join(answer.split()))
        return Findings([], []) if is_empty else None
    found = [
        each for field in CAPS for each in list(_found(field, fields.get(field)))[-_most(field) :]
    ]
    return Findings(found, list(_names(fields.get(FINISHED)))[:MAX_FINISHED])


def _mended(text: str, answer: str) -> object:
    if not text or answer.count("{") > answer.count("}") or len(text) > MAX_MENDED_CHARACTERS:
        return None  # mending one that is cut off would make up a fact
    try:
        return json_repair.loads(text)
    except RecursionError, ValueError:
        return None


def _most(field: Field) -> int:
    return CAPS[field].items * 5  # some will not pass the checks


def _fields(value: object, *, may_unwrap: bool = True) -> dict[str, Any] | None:
    if not isinstance(value, dict):
        return None
    known = {
        _NAMES[slot]: each for key, each in value.items() if (slot := slot_of_key(key)) in _NAMES
    }
    if not may_unwrap:
        return known or None
    if len(value) == 1 and not known and (inner := _fields(*value.values(), may_unwrap=False)):
        return inner  # as in {"result": {...}}
    known = (_fields(value.get("profile"), may_unwrap=False) or {}) | known
    return known if known or set(map(slot_of_key, value)) <= _NOT_FACTS else None


def _found(field: Field, given: object) -> Iterator[Finding]:
    if field == "summary":
        if text := " ".join(_names(given)):
            yield Finding(field, None, text)
    elif field not in OBJECTS:
        yield from (Finding(field, None, name) for name in _names(given, but=_OVER))
    else:
        for part in given if isinstance(given, list) else [given]:
            pairs = part.items() if isinstance(part, dict) else ((n, True) for n in _names(part))
            for key, value in pairs:
                if _tidy(key) and (kept := _pruned(value, MAX_DEPTH)) is not None:
                    yield Finding(field, _tidy(key), kept)


def _names(given: object, *, but: Collection[str] = ()) -> Iterator[str]:
    for item in given if isinstance(given, list) else [given]:
        name = item.get("name", item.get("title")) if isinstance(item, dict) else item
        if isinstance(item, dict) and str(item.get("status")).lower() in but:
            continue
        if isinstance(name, str) and _pruned(name, 1) and _tidy(name).lower() not in _NO_NAME:
            yield _tidy(name)


def _pruned(value: object, depth: int) -> object:
    """Without whatever says nothing, and None if that is all of it."""
    if isinstance(value, dict) and depth:
        pairs = ((_tidy(key), _pruned(each, depth - 1)) for key, each in value.items())
        return {key: each for key, each in pairs if each is not None} or None
    if isinstance(value, list) and depth:
        return [kept for each in value if (kept := _pruned(each, depth - 1)) is not None] or None
    if isinstance(value, str):
        return None if _NOTHING.fullmatch(text := _tidy(value), endpos=200) else text
    return value if isinstance(value, int | float) and abs(value) < 10**18 else None


def _tidy(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())
