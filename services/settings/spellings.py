"""Reads the configuration's text as each key's type would have it, and knows every key."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import inspect

# YAML's own words. They count only where a flag is expected, for `no` may also be a level's id.
_FLAGS = {"yes": True, "on": True, "no": False, "off": False}
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:_[0-9]{3})+")


class UnknownKey(Exception):
    """Its message has the key's path, and the keys that may stand there."""


def respelled(value: Any, expected: inspect.Type, path: str = "") -> Any:
    """Mends what has one meaning only, and leaves the rest to be refused."""
    match expected, value:
        case inspect.UnionType(types=[first, *_]), _:  # the other is None
            return respelled(value, first, path)
        case inspect.StructType(), dict():
            return _section(value, {field.encode_name: field for field in expected.fields}, path)
        case inspect.DictType(value_type=inner), dict():
            return {key: respelled(each, inner, f"{path}.{key}") for key, each in value.items()}
        case inspect.ListType(item_type=inner), list():
            return [respelled(each, inner, f"{path}[{index}]") for index, each in enumerate(value)]
        case inspect.BoolType(), str():
            return _FLAGS.get(value.lower(), value)
        case inspect.IntType(), str() if _GROUPED.fullmatch(value):
            return int(value)
        case inspect.LiteralType(), str() if value.lower() in expected.values:
            return value.lower()
    return value


def _section(
    given: dict[Any, Any], fields: Mapping[str, inspect.Field], path: str
) -> dict[str, Any]:
    section = {}
    for key, value in given.items():
        where = f"{path}.{key}".removeprefix(".")
        if key not in fields:
            raise UnknownKey(f"{where}: no such key; expected one of {', '.join(fields)}")
        # A heading stays behind when the lines under it are commented out.
        if value is not None or not isinstance(fields[key].type, inspect.StructType):
            section[key] = respelled(value, fields[key].type, where)
    return section
