"""What a tool is, and what it has at hand."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from inspect import getdoc
from typing import Any, NamedTuple

import msgspec

from domain.base import Sealed
from domain.dialogue.turns import ToolSpec
from domain.levels import Features
from services.llm_router.tool_use import ToolUse


class Arguments(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A subclass's docstring is the tool's description, and its fields are the parameters."""


class ToolError(Exception):
    """Its message goes back to the model."""


class Occasion(NamedTuple):
    features: Features
    about: str | None  # the kind of what the thread discusses
    can_import: bool


class Propose(NamedTuple):
    """A result that rides on the reply, for a person to apply."""

    arguments: Arguments
    remark: str = ""


class Quote(NamedTuple):
    """A result that holds people's words, and must go when any of them is erased."""

    text: str
    of: list[Sealed]


@dataclass(frozen=True)
class Tool[A: Arguments]:
    name: str
    arguments: type[A]
    run: Callable[[ToolUse, A], Awaitable[str | Propose | Quote]]
    is_offered: Callable[[Occasion], bool]
    needs_whole_body: bool = False
    rank: int = 1  # a context with room for only some tools takes the lowest

    @cached_property
    def spec(self) -> ToolSpec:
        schema = msgspec.json.schema(self.arguments)
        parameters = _plain(schema, schema["$defs"])
        return ToolSpec(self.name, " ".join((getdoc(self.arguments) or "").split()), parameters)

    def parse(self, fields: dict[str, Any]) -> A:
        try:
            return msgspec.convert(_without_nulls(fields), self.arguments, strict=False)
        except msgspec.ValidationError as error:
            raise ToolError(f"The arguments are not valid: {error}.") from None


def _without_nulls(value: Any) -> Any:
    """Models write null for what they mean to leave out."""
    if isinstance(value, dict):
        return {name: _without_nulls(each) for name, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value


def _plain(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """One type for each value, and no references: all that every provider understands."""
    if "$ref" in schema:
        named = definitions[schema["$ref"].rpartition("/")[2]]
        return _plain({key: named[key] for key in named if key != "description"}, definitions)
    if "anyOf" in schema:
        options = [each for each in schema["anyOf"] if each.get("type") != "null"]
        return _plain(max(options, key=lambda option: "$ref" in option), definitions)
    plain = {k: schema[k] for k in ("type", "description", "enum", "required") if schema.get(k)}
    if "items" in schema:
        plain["items"] = _plain(schema["items"], definitions)
    if "properties" in schema:
        plain["properties"] = {k: _plain(v, definitions) for k, v in schema["properties"].items()}
    return plain
