"""Loads the configuration, and names any mistake by its key's path."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

import msgspec

from domain.dialogue.limits import ToolsForm
from domain.errors import SetupError
from services.settings.config import Config, OutputLimitField, Registry, Vocabulary
from services.settings.environment import PACKAGE_ROOT
from services.settings.provider_checks import provider_mistakes
from services.settings.provider_kinds import ProviderKind
from services.settings.spellings import UnknownKey, respelled
from services.settings.yaml_file import read_yaml

PACKAGED = PACKAGE_ROOT / "config"
_CHOICES = {
    "provider": get_args(ProviderKind),
    "outputLimitField": get_args(OutputLimitField),
    "tokenizer": get_args(Vocabulary),
    "tools": get_args(ToolsForm),
}
_HINTS = {
    "`bool`, got `str`": "true or false",
    "`int`, got `str`": "a whole number, such as 128000",
    "decimal string": "a number with a point, such as 9.24",
    "^https?://": "an address that begins with https:// or http://",
}


def load_config(path: Path | None, variables: Mapping[str, str]) -> Config:
    data = (read_yaml(path, variables) if path else None) or {}
    if isinstance(data, dict):
        data = {section: body for section, body in data.items() if body is not None}
        own = _own_registries(data)
        # Whoever names their own models has not asked for audio to go to a default one.
        wanted = {"llm", "asr"} if "llm" not in own or "asr" in data else set()
        for name in wanted - own:
            if isinstance(given := data.get(name, {}), dict):
                data[name] = read_yaml(_packaged(variables), variables)[name] | given
    source = path or _packaged(variables)
    try:
        data = respelled(data, msgspec.inspect.type_info(Config))
        config = msgspec.convert(data, Config, strict=False)
    except UnknownKey as error:
        raise SetupError(f"{source}: {error}.") from None
    except msgspec.ValidationError as error:
        raise SetupError(f"{source}: {_located(data, str(error))}.") from None
    for name, registry in (("llm", config.llm), ("asr", config.asr)):
        for mistake in _mistakes(registry, is_asr=name == "asr") if registry else ():
            raise SetupError(f"{source}: {name}.{mistake}.")
    return config


def offered_registries(path: Path | None, variables: Mapping[str, str]) -> set[str]:
    """By a worker, which must not take the calls for a default model that it does not have."""
    if own := _own_registries((read_yaml(path, variables) if path else None) or {}):
        return own
    named = {"llm": "OPENAI_MODEL", "asr": "OPENAI_ASR_MODEL"}
    return {name for name, variable in named.items() if variable in variables} or {"llm"}


def _own_registries(data: dict[str, Any]) -> set[str]:
    sections = {name: body for name in ("llm", "asr") if isinstance(body := data.get(name), dict)}
    return {name for name, body in sections.items() if body.keys() & {"models", "providers"}}


def _packaged(variables: Mapping[str, str]) -> Path:
    if "OPENAI_BASE_URL" in variables:
        return PACKAGED / "compatible.yaml"
    return PACKAGED / ("openai.yaml" if "OPENAI_API_KEY" in variables else "mock.yaml")


def _located(data: Any, error: str) -> str:
    """msgspec writes `[...]` for a level's id, so find the entry without which the error goes."""
    problem, _, path = error.partition(" - at `")
    path = path.removeprefix("key` in `").strip("`$.")
    parent, placeholder, rest = path.partition("[...]")
    if placeholder:
        entries = data
        for step in parent.replace("[", ".").replace("]", "").split("."):
            entries = entries[int(step) if step.isdigit() else step]
        for key in reversed(list(entries)):
            del entries[key]
            if _error_of(data) != error:
                path = f"{parent}.{key}{rest}"
                break
    choices = _CHOICES.get(path.rpartition(".")[2]) if "enum" in problem else None
    hint = next((hint for sign, hint in _HINTS.items() if sign in problem), None)
    hint = f"one of {', '.join(choices)}" if choices else hint
    expected = f"; expected {hint}" if hint else ""
    return f"{path or 'the top level'}: {problem}{expected}"


def _error_of(data: Any) -> str | None:
    try:
        msgspec.convert(data, Config, strict=False)
    except msgspec.ValidationError as error:
        return str(error)
    return None


def _mistakes(registry: Registry, *, is_asr: bool) -> Iterator[str]:
    expected = f"expected one of {', '.join(registry.models)}"
    if registry.default_level and registry.default_level not in registry.models:
        yield f"defaultLevel: no level is named {registry.default_level!r}; {expected}"
    for index, provider in enumerate(registry.providers):
        if any(provider.id == earlier.id for earlier in registry.providers[:index]):
            yield f"providers[{index}].id: {provider.id!r} is taken; expected a unique id"
        for level_id in provider.serves.keys() - registry.models.keys():
            yield f"providers[{index}].serves.{level_id}: no such level; {expected}"
        for mistake in provider_mistakes(provider, is_asr=is_asr):
            yield f"providers[{index}].{mistake}"
    by_order: dict[int, str] = {}
    for level_id, level in registry.models.items():
        if not any(level_id in provider.serves for provider in registry.providers):
            yield f"models.{level_id}: expected a provider that serves this level"
        if (other := by_order.setdefault(level.order, level_id)) != level_id:
            # A ceiling means nothing between two levels of one order.
            yield f"models.{level_id}.order: {other!r} has it too; expected a unique number"
