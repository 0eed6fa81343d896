"""markdown-it, made to note the source of each piece, to know extensions, and to stay small."""

import re
from collections.abc import Callable
from typing import Any

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.helpers import parseLinkLabel
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token as Parsed

from domain.errors import Refusal

MAX_DEPTH = 32  # a list takes two
MAX_BLOCKS = 40_000
MAX_LINES = MAX_BRACKETS = 30_000  # each `[` is looked into at every depth

# A checkbox, an alert, a footnote's definition, and a line that opens or closes a container.
_MARKER = re.compile(r"\[[ xX]\] |\[![A-Za-z]++\]|\[\^[^\]\s]++\]: ?|(?::::|!!!)[^\n]*+")
_MATHS = re.compile(r"\$\$[^$]++\$\$|\$[^\s$][^$\n]*+(?<!\s)\$(?![0-9])")
_REST_OF_URL = re.compile(r"://[^\s<>\[\]()`\"]{0,2000}[A-Za-z0-9/]")

Rule = Callable[[StateInline, bool], bool]


class _Blocks(list[Parsed]):
    """A table's missing cells are filled in, so a few lines can stand for millions."""

    count_of_opened = 0

    def append(self, token: Parsed) -> None:
        self.count_of_opened += token.nesting > 0
        if self.count_of_opened > MAX_BLOCKS:
            raise _too_large(f"{MAX_BLOCKS} paragraphs, items and cells")
        if token.level >= MAX_DEPTH - 1 and token.nesting > 0:  # the parser would skip the rest
            raise _too_large(f"{MAX_DEPTH // 2 - 1} lists within each other")
        super().append(token)


def bound(state: StateCore) -> None:
    if state.src.count("\n") > MAX_LINES or state.src.count("[") > MAX_BRACKETS:
        raise _too_large(f"{MAX_LINES} lines, and {MAX_BRACKETS} of `[`")
    state.tokens = _Blocks()


def _too_large(limit: str) -> Refusal:
    return Refusal("too_large", f"In Markdown, `text` may have at most {limit}.")


def _reference(state: StateBlock, first: int, *more: Any) -> bool:
    is_footnote = state.src.startswith("[^", state.bMarks[first] + state.tShift[first])
    return not is_footnote and rules_block.reference(state, first, *more)


def _extension(state: StateInline, silent: bool) -> bool:
    source, at = state.src, state.pos
    if url := _REST_OF_URL.match(source, at, state.posMax):  # whose `_` are no emphasis
        state.pending, state.pos = state.pending + url[0] * (not silent), url.end()
        return True
    is_line_start = at == 0 or source[at - 1] == "\n"
    marker = _MARKER.match(source, at, state.posMax) if is_line_start and not silent else None
    if not (found := marker or _MATHS.match(source, at, state.posMax)):
        return False
    if not silent:
        state.push("marker" if marker else "maths", "", 0)
    state.pos = found.end()
    return True


def _noting_its_source(rule: Rule) -> Rule:
    def noting(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        is_found = rule(state, silent)
        if is_found and (made := [each for each in state.tokens[count:] if each.type != "text"]):
            made[0].meta["raw"] = state.src[start : state.pos]
            if rule is rules_inline.link:
                made[-1].meta["raw"] = _end_of_link(state, start)
        return is_found

    return noting


def _end_of_link(state: StateInline, start: int) -> str:
    end_of_label = parseLinkLabel(state, start, True)
    label, ending = state.src[start + 1 : end_of_label], state.src[end_of_label : state.pos]
    # Such a link is found by its words, which are about to change.
    return f"][{label}]" if ending in ("]", "][]") else ending


class _Parser(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("js-default", {"html": True, "maxNesting": MAX_DEPTH})
        self.disable("text_join")  # so that escapes and entities keep their spelling
        self.core.ruler.before("block", "bound", bound)
        self.block.ruler.at("reference", _reference)
        self.inline.ruler.after("text", "extension", _noting_its_source(_extension))
        for name, rule in {
            "autolink": rules_inline.autolink,
            "backticks": rules_inline.backtick,
            "escape": rules_inline.escape,
            "image": rules_inline.image,
            "link": rules_inline.link,
            "newline": rules_inline.newline,
        }.items():
            self.inline.ruler.at(name, _noting_its_source(rule))
        self.parse("a")  # which builds its tables, before two threads can

    def validateLink(self, url: str) -> bool:
        return True  # other readers have other rules, and nothing is rendered here


PARSER = _Parser()
