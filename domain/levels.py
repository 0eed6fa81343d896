"""Levels: what a request may cost and do, and which one it runs at."""

from collections.abc import Mapping
from decimal import Decimal

from domain.base import Value
from domain.errors import Refusal


class Features(Value, frozen=True, forbid_unknown_fields=True):
    chat: bool = True
    tasks: bool = True
    documents: bool = True
    summary: bool = True


class Level(Value, frozen=True):
    id: str
    order: int
    label: str
    token_multiplier: Decimal
    features: Features


class Levels(Value, frozen=True):
    by_id: Mapping[str, Level]
    default: str

    def in_order(self) -> list[Level]:
        return sorted(self.by_id.values(), key=lambda level: level.order)

    def named(self, level_id: str) -> Level:
        if level_id not in self.by_id:
            known = ", ".join(level.id for level in self.in_order())
            raise Refusal("unknown_level", f"No level is named {level_id!r}. Levels: {known}.")
        return self.by_id[level_id]

    def choose(self, wanted: str | None, *ceilings: str | None) -> Level:
        """The wanted level, or the lowest ceiling where that is below it."""
        candidates = [wanted or self.default, *filter(None, ceilings)]
        return min(map(self.named, candidates), key=lambda level: level.order)
