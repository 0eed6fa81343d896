"""A text in any format: what is still to be asked of the model, and the translated whole."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from domain.base import Value
from domain.translation import (
    hypertext,
    markdown,
    markdown_inline,
    plain_text,
    prosemirror,
    wording,
)
from domain.translation.passages import Passage
from domain.translation.tokens import Token, Translator, has_letters, sentences_apart

MAX_SOURCE_BYTES = 300_000  # a translation may take twice as many, and must fit in one commit

Format = Literal["text", "markdown", "html", "markup"]
Answers = Mapping[str, str | None]  # by the text that was asked; None where it was of no use

_KEPT = re.compile(wording.KEPT)
_FORMATS: dict[Format, tuple[Callable[[str, Translator], str], re.Pattern[str]]] = {
    "text": (plain_text.rewrite, _KEPT),
    "html": (hypertext.rewrite, _KEPT),
    "markup": (prosemirror.rewrite, _KEPT),
    "markdown": (markdown.rewrite, re.compile(f"{markdown_inline.KEPT}|{wording.KEPT}")),
}


class Source(Value, frozen=True):
    text: str
    format: Format


class Document:
    def __init__(self, source: Source) -> None:
        self._source = source
        found = _Translator(source.format, None)
        _FORMATS[source.format][0](source.text, found)
        self._pieces = {passage.text: passage.pieces for passage in found.passages}
        pieces = [piece for pieces in self._pieces.values() for piece in pieces]
        # A text's place here stands for it in the log.
        self.texts = list(dict.fromkeys([*self._pieces, *pieces]))
        self.places = {text: place for place, text in enumerate(self.texts)}
        self.size = sum([len(text.encode()) for text in self._pieces])

    def unanswered(self, answers: Answers, longest_bytes: int) -> Iterator[str]:
        for text, pieces in self._pieces.items():
            if text not in answers and len(text.encode()) <= longest_bytes:
                yield text
            elif not answers.get(text):
                yield from [piece for piece in pieces if piece not in answers]

    def translated(self, answers: Answers) -> tuple[str, bool]:
        """With whether all of it is."""
        translator = _Translator(self._source.format, answers)
        text = _FORMATS[self._source.format][0](self._source.text, translator)
        return text, not translator.is_partial


class _Translator:
    """Without answers, it only finds the passages."""

    def __init__(self, format: Format, answers: Answers | None) -> None:
        self.is_partial = False
        self.passages: list[Passage] = []
        self._kept = _FORMATS[format][1]
        self._answers = answers

    def __call__(self, tokens: list[Token]) -> list[Token]:
        return [token for run in sentences_apart(tokens) for token in self._translated(run)]

    def _translated(self, run: list[Token]) -> list[Token]:
        if not any(token.kind == "words" and has_letters(token.text) for token in run):
            return run
        if not (passage := Passage(run, self._kept)).pieces:
            return run
        if self._answers is None:
            self.passages.append(passage)
            return run
        if answer := self._answers.get(passage.text):
            return passage.from_answer(answer)
        self.is_partial |= not all(map(self._answers.get, passage.pieces))
        return passage.from_pieces(self._answers)
