"""The text of one Markdown block: as tokens that know their source, and written out again."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, groupby

from markdown_it.token import Token as Parsed

from domain.translation.hypertext import settled, tag_token
from domain.translation.tokens import Token

# Text reaches the model as the source spells it. So an escape is kept, as are the marks of
# footnotes, citations and wiki links.
KEPT = r"\\[!-/:-@\[-`{-~]|\[\^[^\]\s\[]++\]|\[[0-9]++\]|\[\[[^\[\]]++\]\]"

_NOTHING = Token("barrier", raw="")
_EMPHASIS = ("*", "_", "~")
_SENTENCE_ENDS = tuple(".!?:;。！？")
_MEANINGFUL = re.compile(
    r"[\\`*\[\]~]|(?<![^\W_])_|_(?![^\W_])|<(?! )|&(?=#?\w+;)|!\Z|(?<= )#(?=#*+ *+\Z)"
)
_BEGINS_A_BLOCK = re.compile(r"[0-9]{1,9}(?=[.)](?: |\Z))|(?=[#>+=:-])")


def tokens_of(children: list[Parsed]) -> list[Token]:
    tokens = []
    for is_words, run in groupby(_each(children), lambda token: token.kind == "words"):
        if is_words:
            tokens.append(Token("words", text := "".join([each.text for each in run]), text))
        else:
            tokens += run
    for at in range(1, len(tokens) - 1):
        before, token, after = tokens[at - 1 : at + 2]
        is_apart = "barrier" in (before.kind, after.kind) or before.raw.endswith(_SENTENCE_ENDS)
        if token.kind == "barrier" and token.raw.startswith("\n") and not is_apart:
            tokens[at] = token._replace(kind="atom")  # within a sentence that was wrapped
    return settled(tokens)


def _each(children: list[Parsed]) -> Iterator[Token]:
    rest = iter(children)
    for each in rest:
        raw = each.meta.get("raw", "")
        match each.type:
            case "text":
                yield Token("words", each.content)
            case "text_special":
                yield Token("words", each.markup)
            case "softbreak" | "marker":
                yield Token("barrier", raw=raw)
            case "hardbreak":
                yield Token("barrier", raw=raw if raw.startswith("\\") else f"  {raw}")
            case "html_inline":
                yield tag_token(each.content)
            case "link_open" if each.markup == "autolink":
                next(rest), next(rest)
                yield Token("atom", raw=raw)
            case "link_open":
                yield Token("open", "[", "[")
            case "link_close":
                yield Token("close", "[", raw)
            case _ if each.nesting:
                yield Token("open" if each.nesting > 0 else "close", each.markup, each.markup)
            case _:
                yield Token("atom", raw=raw)


def written(tokens: list[Token], *, is_paragraph: bool, with_entities: bool = False) -> str:
    """Emphasis ends only beside a space or punctuation, which an entity counts as."""
    parts, is_line_start = [""], is_paragraph
    tokens = [_NOTHING, *_spaces_outside(tokens), _NOTHING]
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        text = token.text if token.raw is None else token.raw
        if token.kind == "words" and token.raw is None:
            text = _MEANINGFUL.sub(r"\\\g<0>", text)
            text = text.replace("|", "\\|") if is_paragraph else text
            if with_entities and _is_emphasis(after, "open") and text[-1].isalnum():
                text = f"{text[:-1]}&#{ord(text[-1])};"
            if with_entities and _is_emphasis(before, "close") and text[0].isalnum():
                text = f"&#{ord(text[0])};{text[1:]}"
            if is_line_start and (start := _BEGINS_A_BLOCK.match(text)):
                text = f"{start[0]}\\{text[start.end() :]}"
        if text.strip() or not is_line_start:
            parts.append(" " * (text[:1] == parts[-1][-1:] == "`") + text)
            is_line_start = is_paragraph and text.rstrip(" \t").endswith("\n")
    return "".join(parts).strip(" \n")


def _is_emphasis(token: Token, kind: str) -> bool:
    return token.kind == kind and token.raw.startswith(_EMPHASIS)


def _spaces_outside(tokens: list[Token]) -> list[Token]:
    """`** word **` is no emphasis."""

    def is_space(token: Token) -> bool:
        return (token.text if token.raw is None else token.raw).isspace()

    done: list[Token] = []
    for token in chain.from_iterable(map(_with_spaces_apart, tokens)):
        at = len(done)
        while at and (
            (is_space(token) and _is_emphasis(done[at - 1], "open"))
            or (_is_emphasis(token, "close") and is_space(done[at - 1]))
        ):
            at -= 1
        done.insert(at, token)
    return done


def _with_spaces_apart(token: Token) -> list[Token]:
    if token.raw is not None:
        return [token]
    text, space = token.text, Token("kept", " ")
    core = [token._replace(text=text.strip(" "))] if text.strip(" ") else []
    return [space] * text.startswith(" ") + core + [space] * (bool(core) and text.endswith(" "))


def shape_of(children: list[Parsed]) -> Counter[int]:
    """All but its words and their order."""
    shape: Counter[int] = Counter()
    around = [0]
    for each in children:
        if each.nesting < 0:
            around.pop()
        elif each.type not in ("text", "text_special", "softbreak", "maths"):
            shape[mark := hash((around[-1], each.type, *each.attrs.values(), each.content))] += 1
            around += [mark] * each.nesting
    return shape
