"""Reads YAML with its scalars left as text, so that 1.1 is exact and the id `no` is kept."""

import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import yaml

from domain.errors import SetupError

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^{}]*))?\}")
_LIKE_A_VARIABLE = re.compile(r"\$\{|\A\$[A-Z][A-Z_]*\Z")
_LINE_HINTS = {
    "\t": "Use spaces, not tabs.",
    "\N{NO-BREAK SPACE}": "There is a no-break space near it: use a plain one.",
    r"[{\[,][^\"'\n]*\$\{": 'Within { } or [ ], a variable needs straight quotes: "${NAME}".',
}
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
            case str() if _LIKE_A_VARIABLE.search(_VARIABLE.sub("-", value)):
                expected = "${NAME} or ${NAME:-default}"  # the value may be a secret
                raise SetupError(f"{path}: {where}: expected a variable written as {expected}.")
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
        raise SetupError(f"{path}, {_explained(error)}") from None
    except yaml.YAMLError:
        message = f"{path} is not text in UTF-8 or UTF-16, or has a control character."
        raise SetupError(message) from None
    except RecursionError:
        raise SetupError(f"{path} is nested too deeply, or contains itself.") from None


def _explained(error: yaml.MarkedYAMLError) -> str:
    """It quotes no line, as that may hold a key."""
    mark = error.problem_mark
    number, text = (mark.line + 1, mark.buffer or "") if mark else (1, "")
    near = "\n".join(text.splitlines()[max(0, number - 2) : number])
    hints = [hint for pattern, hint in _LINE_HINTS.items() if re.search(pattern, near)]
    problem = ", ".join(filter(None, [error.context, error.problem]))
    return " ".join([f"line {number}: {problem}.", *hints])
