"""One call of a translation: as many passages as its answer has room for."""

import re
from collections.abc import Iterator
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
    """A text that is left out is asked for again. One that was alone has had its chance."""
    is_finished = answer.finish == "stop"
    given = dict(_wrapped(answer.text, is_finished))
    lines = [line for line in answer.text.split("\n") if line.strip()]
    if is_finished and not given and len(texts) in (1, len(lines)):
        given = dict(enumerate(lines if texts[1:] else [answer.text], 1))
    read = {text: usable(given.get(number, ""), text) for number, text in enumerate(texts, 1)}
    return {
        text: read[text]
        for number, text in enumerate(texts, 1)
        if read[text] or len(texts) == 1 or (number in given and has_tags(text))
    }


def most_passages_after(asked: int, answered: int, most_passages: int) -> int:
    return most_passages if answered * 2 > asked else max(1, asked // 2)


def _wrapped(answer: str, is_finished: bool) -> Iterator[tuple[int, str]]:
    tags = list(_WRAPPING.finditer(answer))
    for tag, following in zip(tags, [*tags[1:], None], strict=False):
        if not tag[1] and (following or is_finished):
            yield int(tag[2]), answer[tag.end() : following and following.start()]
