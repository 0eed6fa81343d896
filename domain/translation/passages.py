"""A sentence or a paragraph: as the model is shown it, and put together again from an answer."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from domain.translation.tokens import Token, has_letters
from domain.translation.wording import margins, plain, without_markup

_TAG = re.compile(r"<(/?)[gx]([0-9]{1,6}) ?/?>", re.IGNORECASE)
# Up to 400 bytes, ending with a sentence if possible, else with a word.
_PIECE = re.compile(
    r"\S.{0,99}(?<=\S)(?=\s*+\Z)|\S.{0,99}?(?:[.!?…](?=\s)|[。！？])|\S.{0,99}(?<=\S)(?=\s)|\S{1,100}",
    re.DOTALL,
)

Tag = int  # its number, which is negative where it closes a span
_NO_SPAN = 0
Shape = tuple[dict[Tag, Tag], set[Tag]]  # the span around each tag, and the spans that have words


class Passage:
    def __init__(self, tokens: list[Token], kept: re.Pattern[str]) -> None:
        self._source = tokens
        self._tokens = [each for token in tokens for each in _parted(token, kept)]
        self._marks: dict[Tag, Token] = {}
        opened: list[Tag] = []
        shown, count = [], 0
        for token in self._tokens:
            if token.kind == "words":
                shown.append(token.text)
            elif token.kind == "close":
                self._marks[-(number := opened.pop())] = token
                shown.append(f"</g{number}>")
            else:
                self._marks[count := count + 1] = token
                opened += [count] if token.kind == "open" else []
                shown.append(f"<g{count}>" if token.kind == "open" else f"<x{count}/>")
        self._spaced = "".join(shown)
        self.text = self._spaced.strip()

    @cached_property
    def pieces(self) -> list[str]:
        """Its words without tags, for when it is too long, or the model has broken them."""
        runs = [token.text for token in self._tokens if token.kind == "words"]
        return [piece for run in runs for piece in _PIECE.findall(run) if has_letters(piece)]

    def from_answer(self, answer: str) -> list[Token]:
        """The answer is one that has been found `usable`."""
        if answer == self.text:
            return self._source
        before, _, after = self._spaced.partition(self.text)
        parts = _read(answer, self.text)
        tokens = [Token("words", p) if isinstance(p, str) else self._marks[p] for p in parts]
        return _apart([Token("kept", before), *tokens, Token("kept", after)])

    def from_pieces(self, answers: Mapping[str, str | None]) -> list[Token]:
        tokens = []
        for token in self._tokens:
            if token.kind != "words":
                tokens.append(token)
                continue
            at = 0
            for piece in _PIECE.finditer(token.text):
                if (answer := answers.get(piece[0])) and answer != piece[0]:
                    tokens.append(Token("kept", token.text[at : piece.start()]))
                    tokens.append(Token("words", "".join(map(str, _read(answer, "")))))
                    at = piece.end()
            tokens.append(Token("kept", token.text[at:]))
        return _apart(tokens)


def usable(answer: str, text: str) -> str | None:
    """If it has words, and the text's tags in the text's spans. Their order is the language's."""
    if answer.strip() == text:
        return text
    parts = _read(answer := without_markup(answer), text)
    has_words = any(isinstance(part, str) and part.strip() for part in parts)
    return answer if has_words and _shape(parts) == _shape(_read(text, text)) else None


def has_tags(text: str) -> bool:
    return bool(_TAG.search(text))


def _parted(token: Token, kept: re.Pattern[str]) -> Iterator[Token]:
    if token.kind != "words":
        yield token
        return
    at = 0
    for found in kept.finditer(token.text):
        yield from (Token("words", token.text[at : found.start()]), Token("kept", found[0]))
        at = found.end()
    yield Token("words", token.text[at:])


def _read(answer: str, text: str) -> list[str | Tag]:
    """Its words and tags, without the tags that the text does not have."""
    known = set(map(_tag, _TAG.finditer(text)))
    answer = _TAG.sub(lambda tag: f"\0{_tag(tag)}\0" if _tag(tag) in known else "", answer)
    return [int(part) if at % 2 else plain(part) for at, part in enumerate(answer.split("\0"))]


def _tag(found: re.Match[str]) -> Tag:
    return -int(found[2]) if found[1] else int(found[2])


def _shape(parts: list[str | Tag]) -> Shape | None:
    """None where a tag comes twice, or spans cross."""
    around: dict[Tag, Tag] = {}
    closing = {part for part in parts if isinstance(part, int) and part < 0}
    opened, with_words = [_NO_SPAN], {_NO_SPAN}
    for part in parts:
        if isinstance(part, str):
            if part.strip():
                with_words.add(opened[-1])
        elif part in around or (part in closing and opened[-1] != -part):
            return None
        elif part in closing:
            around[part] = opened.pop()
        else:
            around[part] = opened[-1]
            if -part in closing:
                opened.append(part)
    return around, with_words


def _apart(tokens: list[Token]) -> list[Token]:
    """With a space wherever the new words would run into an address or a mention."""
    tokens = [token for token in tokens if token.text or token.kind not in ("words", "kept")]
    texts = ["", *(token.text if token.kind in ("words", "kept") else " " for token in tokens)]
    spaced = []
    for at, token in enumerate(tokens):
        left = right = ""
        if token.kind == "kept":
            # The next may be a lone full stop, so a few are looked at.
            before, after = texts[at], "".join(texts[at + 2 : at + 5])
            left, right = margins(before, token.text, after)
            texts[at + 1] += right
        spaced.append(token._replace(text=left + token.text + right) if left or right else token)
    return spaced
