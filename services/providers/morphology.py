"""The dictionary forms of Russian words. The dictionary is loaded when the first one comes."""

import re
from functools import cache
from typing import Any

lazy import pymorphy3  # type: ignore[import-untyped]

LONGEST_WORD = 40
_RUSSIAN = re.compile(rf"[а-я]{{1,{LONGEST_WORD}}}")


@cache
def _analyser() -> Any:
    return pymorphy3.MorphAnalyzer()


def lemmas(word: str) -> list[str]:
    """It caches nothing, for the words are personal text."""
    if not _RUSSIAN.fullmatch(word):
        return [word]
    return [form.replace("ё", "е") for form in _analyser().normal_forms(word)]
