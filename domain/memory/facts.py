"""A profile's content: facts, each of which knows where it came from."""

import hashlib
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from domain.base import Value
from domain.dialogue.turns import as_data
from domain.memory.wording import Lemmas, identity, joined, words_of

Field = Literal["summary", "currentProjects", "preferences", "frequentIntents", "metadata"]


class Cap(NamedTuple):
    items: int
    characters: int  # of each value; as JSON where that is no string


CAPS: dict[Field, Cap] = {
    "summary": Cap(1, 1000),
    "currentProjects": Cap(20, 100),
    "preferences": Cap(20, 200),
    "frequentIntents": Cap(20, 100),
    "metadata": Cap(30, 300),
}
ARRAYS: tuple[Field, ...] = "currentProjects", "frequentIntents"
OBJECTS: tuple[Field, ...] = "preferences", "metadata"
KEY_CHARACTERS = 64
MAX_SOURCES = 40
MAX_REMOVED = 500


class Fact(Value, frozen=True, omit_defaults=True):
    field: Field
    slot: str  # two facts of a field with the same slot are about the same thing
    key: str | None  # in an object
    value: Any
    at: datetime
    editor_id: str | None = None  # None for the model's
    sources: tuple[int, ...] = ()  # the positions of messages, oldest first
    has_older_sources: bool = False  # than it can keep

    @classmethod
    def of(cls, field: Field, key: str | None, value: Any, at: datetime, lemmas: Lemmas) -> Fact:
        if field in ARRAYS:
            return cls(field, identity(value[: CAPS[field].characters], lemmas), None, value, at)
        return cls(field, slot_of_key(key or ""), key, value, at)

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else as_data(self.value)

    @property
    def fits(self) -> bool:
        is_short = len(self.key or "") <= KEY_CHARACTERS
        return is_short and len(self.text) <= CAPS[self.field].characters

    @property
    def marks(self) -> tuple[str, str]:
        """What stands for its slot, and for this value there, once a person has removed it."""
        slot = f"{self.field} {self.slot}"
        return _mark(slot), _mark(f"{slot} {words_of(self.text)}")

    def says_the_same(self, other: Fact) -> bool:
        return as_data(self.value) == as_data(other.value)  # for to Python, True is 1

    def without(self, deleted: Iterable[int]) -> Fact | None:
        """A project stands while any message names it. The rest may draw on each of theirs."""
        gone = set(deleted)
        left = tuple(source for source in self.sources if source not in gone)
        if self.field == "currentProjects":
            return replace(self, sources=left) if left or not self.sources else None
        is_touched = self.has_older_sources and any(each < self.sources[0] for each in gone)
        return None if is_touched or left != self.sources else self


class Change(Value, frozen=True):
    action: Literal["added", "changed", "removed"]
    fact: Fact


class Memory(Value, frozen=True, omit_defaults=True):
    facts: tuple[Fact, ...] = ()  # oldest first
    removed: tuple[str, ...] = ()  # marks, oldest first

    def of(self, field: Field) -> list[Fact]:
        return [fact for fact in self.facts if fact.field == field]

    def like(self, other: Fact) -> Fact | None:
        return next((fact for fact in self.of(other.field) if fact.slot == other.slot), None)

    def with_fact(self, new: Fact) -> Memory | None:
        """The model's oldest gives way. None where people's own facts fill the field."""
        others = [fact for fact in self.of(new.field) if fact.slot != new.slot]
        going = self.like(new)
        if len(others) >= CAPS[new.field].items:
            going = next((fact for fact in others if fact.editor_id is None), None)
            if going is None:
                return None
        return replace(self, facts=(*self.dropping(going).facts, new))

    def dropping(self, fact: Fact | None) -> Memory:
        return replace(self, facts=tuple(each for each in self.facts if each is not fact))

    def without_sources(self, deleted: Iterable[int]) -> Memory:
        gone = set(deleted)
        return replace(self, facts=tuple(filter(None, (f.without(gone) for f in self.facts))))

    def changes_since(self, before: Memory) -> list[Change]:
        changes = [Change("removed", fact) for fact in before.facts if not self.like(fact)]
        for fact in self.facts:
            if (old := before.like(fact)) is None or not old.says_the_same(fact):
                changes.append(Change("changed" if old else "added", fact))
        return changes


def as_fields(facts: Iterable[Fact]) -> dict[str, Any]:
    """As the API and the model see them. An empty field is left out."""
    fields: dict[str, Any] = {}
    for fact in facts:
        if fact.field in ARRAYS:
            fields.setdefault(fact.field, []).append(fact.value)
        elif fact.field in OBJECTS:
            fields.setdefault(fact.field, {})[fact.key] = fact.value
        else:
            fields[fact.field] = fact.value
    return fields


def slot_of_key(key: str) -> str:
    return joined(words_of(key)) or key


def _mark(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
