"""What every format is made of."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, Protocol

Kind = Literal[
    "words",
    "kept",  # text that is not for translating, such as an address
    "open",  # of a span, such as a link, whose name is its text
    "close",
    "atom",  # something whole within a sentence, such as code
    "barrier",  # which no sentence crosses
]


class Token(NamedTuple):
    kind: Kind
    text: str = ""
    raw: Any = None  # as the source has it: text, or a node. None for what is new.


class Translator(Protocol):
    is_partial: bool  # some words have stayed as they were

    def __call__(self, tokens: list[Token]) -> list[Token]: ...


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


def sentences_apart(tokens: list[Token]) -> Iterator[list[Token]]:
    """Runs whose spans are all closed, and between them, alone, each token that parts two."""
    partners, start = _partners(tokens), 0
    for at, token in enumerate([*tokens, Token("barrier")]):
        if token.kind == "barrier" or (token.kind in ("open", "close") and at not in partners):
            yield from _unwrapped(tokens, start, at, partners)
            yield tokens[at : (start := at + 1)]


def _partners(tokens: list[Token]) -> dict[int, int]:
    partners: dict[int, int] = {}
    opened: list[int] = []
    for at, token in enumerate(tokens):
        if token.kind == "open":
            opened.append(at)
        elif token.kind == "close" and opened and tokens[opened[-1]].text == token.text:
            first = opened.pop()
            partners[first], partners[at] = at, first
        elif token.kind in ("close", "barrier"):
            opened.clear()
    return partners


def _unwrapped(
    tokens: list[Token], start: int, stop: int, partners: dict[int, int]
) -> Iterator[list[Token]]:
    """A span around the whole run is no business of the model's."""

    def is_blank(at: int) -> bool:
        return tokens[at].kind == "words" and not tokens[at].text.strip()

    first, last = start, stop - 1
    while first < last:
        if is_blank(first):
            first += 1
        elif is_blank(last):
            last -= 1
        elif partners.get(first) == last:
            first, last = first + 1, last - 1
        else:
            break
    yield from (tokens[start:first], tokens[first : last + 1], tokens[last + 1 : stop])
