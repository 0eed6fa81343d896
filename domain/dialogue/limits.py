"""What a model can take, and the cutting of a text to fit."""

from collections.abc import Callable
from itertools import groupby
from typing import Literal, NamedTuple

from domain.dialogue.turns import MESSAGE_OVERHEAD_TOKENS, CountTokens, Turn

ToolsForm = Literal["native", "inline", "none"]


class Limits(NamedTuple):
    context_tokens: int
    max_output_tokens: int
    tokens_in: CountTokens  # never less than the model will count
    tools_form: ToolsForm = "native"
    unhalved_budget: int = 0  # where the context is only a guess, made after a refusal

    @property
    def output_tokens(self) -> int:
        return min(self.max_output_tokens, self.context_tokens // 2)

    @property
    def budget(self) -> int:
        """What a prompt may take."""
        return self.context_tokens - self.output_tokens

    def halved_to(self, context_tokens: int) -> Limits:
        smaller = min(context_tokens, self.context_tokens)
        return self._replace(context_tokens=smaller, unhalved_budget=self.budget)

    def cost(self, text: str) -> int:
        return self.tokens_in(text) + MESSAGE_OVERHEAD_TOKENS


def longest_start(text: str, room: int, cost: Callable[[str], int]) -> str:
    """As much of the start of a text as costs no more than `room`, or nothing."""
    while text and (spent := cost(text)) > room:
        text = text[: max(0, len(text) * room // spent - 1)]
    return text


def cut_to(text: str, room: int, count: CountTokens, note: str = "…") -> str:
    """The text if it fits, else its start with a note that says so."""
    if count(text) <= room:
        return text
    return longest_start(text, room, lambda start: count(start + note)) + note


def alternating(turns: list[Turn]) -> list[Turn]:
    """Joins plain turns in a row from one side, which some chat templates refuse."""
    joined: list[Turn] = []
    for role, run in groupby(turns, lambda t: None if t.calls or t.call_id or t.name else t.role):
        same = list(run)
        joined += [Turn(role, "\n".join([turn.content for turn in same]))] if role else same
    return joined
