"""Markdown. Each block's text is replaced where it stands, and the rest is left as it is."""

import re
from collections import ChainMap
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from markdown_it.token import Token as Parsed

from domain.translation import hypertext
from domain.translation.markdown_inline import shape_of, tokens_of, written
from domain.translation.markdown_parser import PARSER
from domain.translation.tokens import Translator

_FRONT_MATTER = re.compile(
    r"\ufeff?(?:(?:---\n(?:#[^\n]*+\n|\n)*+[\w-]++:.*?\n---|\+\+\+\n.*?\n\+\+\+)(?:\n|\Z))?",
    re.DOTALL,
)
_CONTAINERS = re.compile(r"[-+*>0-9.) \t]*")  # the marks of the lists and quotes that a line is in

References = dict[str, Any]


class _Block(NamedTuple):
    start: int
    end: int
    parsed: Parsed
    around: Parsed  # which opens it

    @property
    def is_cell(self) -> bool:
        return self.around.tag in ("th", "td")


def rewrite(source: str, translate: Translator) -> str:
    text = re.sub(r"\r\n?", "\n", source).replace("\0", "\ufffd")  # as the parser has it
    front = _FRONT_MATTER.match(text)
    assert front
    parts, text, at = [front[0]], text[front.end() :], 0
    references: References = {}
    for block in _blocks(text, PARSER.parse(text, references)):
        is_html = block.parsed.type == "html_block"
        if new := (_html if is_html else _inline)(block, translate, references):
            line_start = text.rfind("\n", 0, block.start) + 1 if "\n" in new else block.start
            margin = re.sub(r"[^>\t]", " ", _CONTAINERS.findall(text, line_start, block.start)[0])
            new = new.replace("|", "\\|") if block.is_cell else new
            parts += [text[at : block.start], new.replace("\n", "\n" + margin)]
            at = block.end
    rewritten = "".join([*parts, text[at:]])
    return rewritten.replace("\n", "\r\n") if "\r\n" in source else rewritten


def _blocks(text: str, parsed: list[Parsed]) -> Iterator[_Block]:
    """The parser gives a block's lines, but not where in them its text is."""
    lines = text.split("\n")
    starts, at = [0, *accumulate([len(line) + 1 for line in lines])], 0
    for before, each in zip([Parsed("", "", 0), *parsed], parsed, strict=False):
        if not (each.type in ("inline", "html_block") and each.map and each.content.strip()):
            continue
        around = before if each.type == "inline" else each
        own, first = each.content.strip().split("\n"), each.map[0]
        if _is_on_one_line(around):
            spelt = own[0] if around.markup else own[0].replace("|", "\\|")
            start = text.index(spelt, max(at, starts[first]))
            at = start + len(spelt)
        else:  # it reaches the end of each of its lines
            first += each.content[: each.content.index(own[0])].count("\n")
            start = starts[first] + lines[first].rindex(own[0].strip())
            last = first + len(own) - 1
            at = starts[last] + len(lines[last].rstrip())
        yield _Block(start, at, each, around)


def _is_on_one_line(around: Parsed) -> bool:
    return around.tag in ("th", "td") or around.markup.startswith("#")


def _inline(block: _Block, translate: Translator, references: References) -> str | None:
    """None leaves it as it is. What is written is read again, and must mean what the source did."""
    children, is_paragraph = block.parsed.children or [], not _is_on_one_line(block.around)
    if (translated := translate(tokens := tokens_of(children))) == tokens:
        return None
    for with_entities in (False, True):
        new = written(translated, is_paragraph=is_paragraph, with_entities=with_entities)
        known = {"references": ChainMap({}, references.get("references", {}))}
        again = PARSER.parse(new, known) if is_paragraph else PARSER.parseInline(new, known)
        kinds = ["paragraph_open", "inline", "paragraph_close"] if is_paragraph else ["inline"]
        found = [child for each in again for child in each.children or ()]
        if [each.type for each in again] == kinds and shape_of(found) == shape_of(children):
            return new
    translate.is_partial = True
    return None


def _html(block: _Block, translate: Translator, _: References) -> str | None:
    new = hypertext.rewrite(source := block.parsed.content.strip(), translate)
    if [each.type for each in PARSER.parse(new)] == ["html_block"]:
        return None if new == source else new
    translate.is_partial = True
    return None
