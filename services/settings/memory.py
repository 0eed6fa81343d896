"""When extractions run, and which model makes them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from domain.conversation.steps import ModelRef
from domain.errors import SetupError
from domain.levels import Level
from services.settings.config import Registry

DEFAULT_MODEL = "gpt-4o-mini"
MAX_OUTPUT_TOKENS = 2000  # far more than the answer needs, for a model may reason first
MAX_PROMPT_BYTES = 48_000
BYTES_PER_TOKEN = 2  # fewer than any prose has


@dataclass(frozen=True)
class MemorySettings:
    every: int
    quiet: timedelta
    concurrency: int
    level: Level
    models: tuple[ModelRef, ...]  # the first choice, then the level's others
    output_tokens: int
    room_bytes: int


def read_memory_settings(variables: Mapping[str, str], llm: Registry) -> MemorySettings:
    model = variables.get("MEMORY_EXTRACTION_MODEL", DEFAULT_MODEL)
    levels = sorted(llm.levels().in_order(), key=lambda level: level.token_multiplier)
    served = [
        (level, each.model_at(level.id)) for level in levels for each in llm.serving(level.id)
    ]
    chosen = next((pair for pair in served if pair[1].name.lower() == model.lower()), None)
    if chosen is None and "MEMORY_EXTRACTION_MODEL" in variables:
        known = ", ".join(dict.fromkeys(each.name for _, each in served))
        raise SetupError(
            f"MEMORY_EXTRACTION_MODEL is {model!r}, which no level serves: expected {known}."
        )
    level, first = chosen or served[0]
    models = dict.fromkeys([first, *(each for its_level, each in served if its_level == level)])

    least = llm.least_capabilities(level.id)
    context_tokens = least.max_context_tokens
    output_tokens = min(MAX_OUTPUT_TOKENS, context_tokens // 4, least.max_output_tokens)
    return MemorySettings(
        every=_number(variables, "MEMORY_EXTRACT_EVERY_N_MESSAGES", 10),
        quiet=timedelta(seconds=_number(variables, "MEMORY_QUIET_SECONDS", 600)),
        concurrency=_number(variables, "MEMORY_CONCURRENCY", 1),
        level=level,
        models=tuple(models),
        output_tokens=output_tokens,
        room_bytes=min(MAX_PROMPT_BYTES, (context_tokens - output_tokens) * BYTES_PER_TOKEN),
    )


def _number(variables: Mapping[str, str], name: str, default: int) -> int:
    text = variables.get(name, str(default))
    if not re.fullmatch(r"0*[1-9][0-9]{0,6}", text):
        raise SetupError(f"{name} is {text!r}: expected a whole number from 1 to 9999999.")
    return int(text)
