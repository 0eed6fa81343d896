"""The text of one Markdown block: as tokens that know their source, and written out again."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, groupby

from markdown_it import MarkdownIt, rules_inline
from markdown_it.helpers import parseLinkLabel
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token as Parsed

from domain.translation.hypertext import settled, tag_token
from domain.translation.tokens import Token

# Text reaches the model as the source spells it, so an escape is one more thing to keep.
KEPT = r"\\[!-/:-@\[-`{-~]|\[[\^!][\w-]++\]:?|\[[0-9]++\]|\[\[[^\[\]]++\]\]|\$\$[^$]++\$\$"

_EMPHASIS = ("*", "_", "~")
_CHECKBOX = re.compile(r"\[[ xX]\] ")
_MEANINGFUL = re.compile(
    r"[\\`*\[\]~]|(?<![^\W_])_|_(?![^\W_])|<(?! )|&(?=#?\w+;)|!\Z|(?<= )#(?=#*+ *+\Z)"
)
_BEGINS_A_BLOCK = re.compile(r"[0-9]{1,9}(?=[.)](?: |\Z))|(?=[#>+=:-])")

Rule = Callable[[StateInline, bool], bool]


def _noting_its_source(rule: Rule) -> Rule:
    def noting(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        is_found = rule(state, silent)
        if made := [each for each in state.tokens[count:] if each.type != "text"]:
            made[0].meta["raw"] = state.src[start : state.pos]
            if rule is rules_inline.link:
                end_of_label = parseLinkLabel(state, start, True)
                label, ending = (
                    state.src[start + 1 : end_of_label],
                    state.src[end_of_label : state.pos],
                )
                # Such a link is found by its words, which are about to change.
                made[-1].meta["raw"] = f"][{label}]" if ending in ("]", "][]") else ending
        return is_found

    return noting


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return True  # other readers have other rules, and nothing is rendered here


PARSER = _Parser("js-default", {"html": True}).disable("text_join")
for _name in ("autolink", "backticks", "escape", "image", "link"):
    _rule = getattr(rules_inline, _name.removesuffix("s"))
    PARSER.inline.ruler.at(_name, _noting_its_source(_rule))


def tokens_of(children: list[Parsed]) -> list[Token]:
    tokens = []
    for is_words, run in groupby(_each(children), lambda token: token.kind == "words"):
        if is_words:
            tokens.append(Token("words", text := "".join([each.text for each in run]), text))
        else:
            tokens += run
    for at, token in enumerate(tokens[:-1]):
        if token.raw == "\n" and tokens[at + 1].raw[:1].islower():  # a sentence that was wrapped
            tokens[at] = Token("atom", raw="\n")
    if tokens and tokens[0].kind == "words" and _CHECKBOX.match(text := tokens[0].text):
        tokens[:1] = [Token("barrier", raw=text[:4]), Token("words", text[4:], text[4:])]
    return settled(tokens)


def _each(children: list[Parsed]) -> Iterator[Token]:
    rest = iter(children)
    for each in rest:
        raw = each.meta.get("raw")
        match each.type:
            case "text":
                yield Token("words", each.content)
            case "text_special":
                yield Token("words", each.markup)
            case "softbreak":
                yield Token("barrier", raw="\n")
            case "hardbreak":
                yield Token("barrier", raw="\\\n" if raw else "  \n")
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
    parts, is_line_start = [], is_paragraph
    for token in _spaces_outside(tokens):
        text = token.text if token.raw is None else token.raw
        if token.kind == "words" and token.raw is None:
            first, middle, last = "", text, ""
            if with_entities:
                first, middle, last = _entity(text[:1]), text[1:-1], _entity(text[1:][-1:])
            text = first + _MEANINGFUL.sub(r"\\\g<0>", middle) + last
            text = text.replace("|", "\\|") if is_paragraph else text
            if is_line_start and (start := _BEGINS_A_BLOCK.match(text)):
                text = f"{start[0]}\\{text[start.end() :]}"
        if text.strip() or not is_line_start:
            parts.append(text)
            is_line_start = is_paragraph and text.endswith("\n")
    return "".join(parts).strip(" \n")


def _entity(character: str) -> str:
    return character and f"&#{ord(character)};"


def _spaces_outside(tokens: list[Token]) -> list[Token]:
    """`** word **` is no emphasis."""

    def is_emphasis(token: Token, kind: str) -> bool:
        return token.kind == kind and token.raw.startswith(_EMPHASIS)

    def is_space(token: Token) -> bool:
        return (token.text if token.raw is None else token.raw) in (" ", "\n")

    done: list[Token] = []
    for token in chain.from_iterable(map(_with_spaces_apart, tokens)):
        at = len(done)
        while at and (
            (is_space(token) and is_emphasis(done[at - 1], "open"))
            or (is_emphasis(token, "close") and is_space(done[at - 1]))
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
        elif each.type not in ("text", "text_special", "softbreak"):
            shape[mark := hash((around[-1], each.type, str(each.attrs), each.content))] += 1
            around += [mark] * each.nesting
    return shape
