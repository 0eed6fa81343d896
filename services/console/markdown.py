"""A model's Markdown as HTML in which nothing runs and nothing is fetched."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markupsafe import Markup

from domain.errors import Refusal
from domain.translation.markdown_parser import MAX_DEPTH, bound

MAX_CHARACTERS = 100_000
_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)


def _fit_into_page(state: StateCore) -> None:
    for token in state.tokens:
        if token.type.startswith("heading"):  # below the page's own
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
        if style := token.attrs.pop("style", None):  # which the content policy would drop
            token.attrs["class"] = str(style).removeprefix("text-align:")
        for link in (each for each in token.children or () if each.type == "link_open"):
            link.attrs |= {"rel": "noreferrer nofollow", "target": "_blank"}
            link.attrs["title"] = link.attrs["href"]


class _Parser(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("js-default", {"html": False, "breaks": True, "maxNesting": MAX_DEPTH})
        self.disable("image")  # its address could carry the chat off to anyone
        self.core.ruler.before("block", "bound", bound)
        self.core.ruler.push("fit_into_page", _fit_into_page)
        self.parse("a")  # which builds its tables, before two threads can

    def validateLink(self, url: str) -> bool:
        return bool(_SAFE_LINK.match(url))


_PARSER = _Parser()
_AS_WRITTEN = Markup('<p class="as-written">{}</p>')


def as_html(text: str) -> Markup:
    """What is too large or too deep to parse quickly is shown as it was written."""
    try:
        if len(text) <= MAX_CHARACTERS:
            return Markup(_PARSER.render(text))
    except Refusal:
        pass
    return _AS_WRITTEN.format(text)
