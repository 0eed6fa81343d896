"""One call of a translation: as many passages as its answer has room for."""

import re
from typing import NamedTuple

from domain.dialogue.draft import Answer
from domain.dialogue.limits import Limits
from domain.dialogue.turns import PROMPT_OVERHEAD_TOKENS, Prompt, Templates, Turn, as_data
from domain.errors import Refusal
from domain.translation.documents import Answers, Document
from domain.translation.passages import has_tags, usable

MAX_PART_BYTES = 8000
MAX_PASSAGES = 200  # in a part
MAX_CALLS = 2000
WRAPPING_BYTES = len("<p200></p200>\n")

_WRAPPING = re.compile(r"<(/?)p([0-9]{1,6})>", re.IGNORECASE)
_PREAMBLE = re.compile(r"\A[^\n]{1,200}[:：]\s*\n(?=\s*\S)")  # "Here is the translation:"


class Part(NamedTuple):
    texts: list[str]
    prompt: Prompt


def part_bytes(max_output_tokens: int) -> int:
    """A translation seldom takes more tokens than its source has bytes."""
    return min(max_output_tokens, MAX_PART_BYTES)


def next_part(
    templates: Templates,
    language: str | None,
    document: Document,
    answers: Answers,
    most_passages: int,
    limits: Limits,
) -> Part | None:
    system = templates["translate"].safe_substitute(language=as_data(language))
    overhead = PROMPT_OVERHEAD_TOKENS + limits.cost(system)
    room = min(part_bytes(limits.output_tokens), limits.budget - overhead - limits.cost(""))
    numbers: dict[str, int] = {}
    for text in document.unanswered(answers, room - WRAPPING_BYTES):
        room -= 0 if text in numbers else len(text.encode()) + WRAPPING_BYTES
        if numbers and (room < 0 or len(numbers) == most_passages):
            break
        numbers.setdefault(text, len(numbers) + 1)
    if not numbers:
        return None
    given = "\n".join([f"<p{number}>{text}</p{number}>" for text, number in numbers.items()])
    if (tokens := overhead + limits.cost(given)) > limits.budget:
        raise Refusal("context_exceeded", "The model's context is too small for a translation.")
    turns = [Turn("system", system), Turn("user", given)]
    return Part(list(numbers), Prompt(turns, tokens, limits.output_tokens))


def read_answer(texts: list[str], answer: Answer) -> dict[str, str | None]:
    """None stands for a text that is to be asked for in pieces. One left out is asked for again."""
    is_finished = answer.finish == "stop"
    given = _wrapped(answer.text, is_finished)
    if len(texts) == 1:
        whole = _PREAMBLE.sub("", answer.text) if is_finished else ""
        return {texts[0]: usable(next(iter(given.values()), whole), texts[0])}
    numbers = range(1, len(texts) + 1 if is_finished else len(given) + 1)
    if not all(given.get(number, "").strip() for number in numbers) or len(given) > len(texts):
        return {}  # it has merged or split some, and the rest may be under the wrong numbers
    read = {text: usable(given[n], text) for n, text in zip(numbers, texts, strict=False)}
    return {text: each for text, each in read.items() if each or has_tags(text)}


def most_passages_after(asked: int, answered: int, most_passages: int) -> int:
    return most_passages if answered * 2 > asked else max(1, asked // 2)


def _wrapped(answer: str, is_finished: bool) -> dict[int, str]:
    """One that is closed counts before one that is not."""
    closed: dict[int, str] = {}
    unclosed: dict[int, str] = {}
    tags = list(_WRAPPING.finditer(answer))
    for tag, following in zip(tags, [*tags[1:], None], strict=False):
        if not tag[1] and (following or is_finished):
            found = closed if following and following[1] else unclosed
            found.setdefault(int(tag[2]), answer[tag.end() : following and following.start()])
    return unclosed | closed
