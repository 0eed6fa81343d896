"""Reads YAML with its scalars left as text, so that 1.1 is exact and the id `no` is kept."""

import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import yaml

from domain.errors import SetupError

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_MERGE = "tag:yaml.org,2002:merge"


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [each for each in resolvers if each[0] in (_MERGE, "tag:yaml.org,2002:null")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
                if key.value in seen:
                    problem = f"the key {key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path, variables: Mapping[str, str]) -> Any:
    """The file's data, with `${NAME}` and `${NAME:-default}` filled in."""

    def expand(value: Any, where: str) -> Any:
        def variable(match: re.Match[str]) -> str:
            name, default = match.groups()
            if name not in variables and default is None:
                raise SetupError(f"{path}: {where} needs the variable {name}, which is not set.")
            return variables.get(name, default)

        match value:
            case str():
                return _VARIABLE.sub(variable, value)
            case list():
                return [expand(item, f"{where}[{index}]") for index, item in enumerate(value)]
            case dict():
                return {k: expand(v, f"{where}.{k}".removeprefix(".")) for k, v in value.items()}
        return value

    try:
        return expand(yaml.load(path.read_bytes(), _Loader), "")
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SetupError(f"{path}, line {line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise SetupError(f"{path} is not text in UTF-8 or UTF-16.") from None
    except RecursionError:
        raise SetupError(f"{path} is nested too deeply, or contains itself.") from None
