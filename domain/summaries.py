"""A summary of any length: its source is read in parts, and their summaries are merged.

The parts are a stack, whose top is merged whenever it would fill a prompt. So a request holds few
of them, and each word passes through few merges.
"""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from domain.base import Sealed
from domain.conversation.steps import Bookmark, PartSummarised
from domain.dialogue.limits import Limits, cut_to, longest_start
from domain.dialogue.turns import PROMPT_OVERHEAD_TOKENS, Prompt, Templates, Turn, as_data, phrase
from domain.errors import Refusal

MAX_CONTEXT_TOKENS = 200_000  # that are used, to bound a step's memory
MAX_SUMMARY_BYTES = 60_000
MAX_MERGED = 12
MAX_WORDS = 800
BYTES_PER_WORD = 16  # of Russian, which takes more than most
LEAST_ROOM = 150
MAX_NAME_CHARACTERS = 60
MAX_TITLE_CHARACTERS = 200

_TITLE = re.compile(r"# +(\S.*)")
_FENCED = re.compile(r"```(?:markdown|md)?\n(.*)\n```", re.DOTALL)


class Line(NamedTuple):
    order: tuple[int, int]
    speaker: str | None  # None is the assistant
    text: str
    sealed: Sealed


class Sheet:
    """One prompt, which is filled with lines of the source or with summaries of its parts."""

    def __init__(self, templates: Templates, language: str | None, limits: Limits) -> None:
        self.drawn_on: list[Sealed] = []
        self.is_whole = True
        self._templates, self._language, self._limits = templates, language, limits
        self._lines: list[str] = []
        context = min(limits.context_tokens, MAX_CONTEXT_TOKENS)
        self._output_tokens = min(limits.output_tokens, context // 4)
        # So few that three summaries fit in a prompt, even at a token for each byte.
        self._words = min(MAX_WORDS, self._output_tokens // 3, context // 6 // BYTES_PER_WORD + 10)
        longest = self._instructions("summarise_merge", "summarise_part")
        overhead = PROMPT_OVERHEAD_TOKENS + limits.cost(longest) + limits.cost("")
        self.room = self._left = context - self._output_tokens - overhead
        if self.room < LEAST_ROOM:
            raise Refusal("context_exceeded", "The model's context is too small for a summary.")

    def add(self, line: Line, offset: int) -> Bookmark | None:
        """Returns where the next part is to begin, if this one is full."""
        # In quotes, no name and no text can pose as another's.
        speaker = as_data(line.speaker[:MAX_NAME_CHARACTERS]) if line.speaker else "assistant"

        def size_of(text: str) -> int:
            return self._size(f"{speaker}: {as_data(text)}")

        text = rest = line.text[offset:]
        if (size := size_of(text)) > self._left:
            if self._lines and size <= self.room:
                return Bookmark(line.order, offset)
            text = longest_start(rest, self._left, size_of)
            text = text[: text.rfind(" ", len(text) // 2) + 1] or text  # not within a word
            if not (text or self._lines):
                raise Refusal("context_exceeded", "The model's context is too small for a line.")
        if text:
            self._take(f"{speaker}: {as_data(text)}", line.sealed)
        return None if text == rest else Bookmark(line.order, offset + len(text))

    def count_to_merge(
        self, parts: Sequence[PartSummarised], texts: Sequence[str], *, is_last: bool
    ) -> int:
        """From the top of the stack: none until they would fill a prompt, or no more will come."""
        sizes: list[int] = []
        for part, text in zip(reversed(parts), reversed(texts), strict=True):
            if part.depth > parts[-1].depth and not is_last:
                break
            sizes.append(self._size(_summary_line(text)))
        if len(sizes) < 2:
            return 0
        has_room_for_another = len(sizes) < MAX_MERGED and sum(sizes) + max(sizes) <= self.room
        if has_room_for_another and not is_last:
            return 0
        return max(2, sum([total <= self.room for total in accumulate(sizes)]))

    def add_summaries(self, parts: Sequence[PartSummarised], texts: Sequence[str]) -> None:
        """If they do not fit, each is cut to its share."""
        lines = [_summary_line(text) for text in texts]
        do_fit = sum(map(self._size, lines)) <= self.room
        for part, line in zip(parts, lines, strict=True):
            given = line if do_fit else cut_to(line, self.room // len(lines), self._size)
            self._take(given, part.text)
            self.is_whole &= part.is_whole and given == line

    def prompt(self, *, is_merge: bool, is_part: bool) -> Prompt:
        notes = ["summarise_merge"] * is_merge + ["summarise_part"] * is_part
        system = self._instructions(*notes)
        tokens = PROMPT_OVERHEAD_TOKENS + self._limits.cost(system) + self._limits.cost("")
        turns = [Turn("system", system), Turn("user", "\n".join(self._lines))]
        return Prompt(turns, tokens + self.room - self._left, self._output_tokens)

    def _instructions(self, *notes: str) -> str:
        language = "summarise_language" if self._language else "summarise_same_language"
        values = {"words": self._words, "language": as_data(self._language)}
        names = "summarise", *notes, language
        return " ".join([self._templates[name].safe_substitute(values) for name in names])

    def _size(self, line: str) -> int:
        return self._limits.tokens_in(line) + 1

    def _take(self, line: str, sealed: Sealed) -> None:
        self._lines.append(line)
        self.drawn_on.append(sealed)
        self._left -= self._size(line)


def _summary_line(text: str) -> str:
    return f"summary: {as_data(text)}"


def expected_calls(source_bytes: int, context_tokens: int) -> int:
    """More than it will take."""
    return 1 + 4 * source_bytes // min(context_tokens, MAX_CONTEXT_TOKENS)


def finished(templates: Templates, language: str | None, text: str, *, is_whole: bool) -> str:
    """It begins with its title, and says so if anything was cut."""
    text = fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) else text
    title = [] if title_of(text) else [f"# {phrase(templates, 'summary_title', language)}"]
    note = [] if is_whole else [phrase(templates, "summary_cut", language)]
    return "\n\n".join([*title, text, *note])


def title_of(markdown: str) -> str | None:
    heading = _TITLE.match(markdown)
    return heading[1].strip("*_ \r")[:MAX_TITLE_CHARACTERS] if heading else None
