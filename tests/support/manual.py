"""The README and the pages under docs/, parsed."""

import re

from markdown_it import MarkdownIt

from tests.support.processes import ROOT

PAGES = {
    path.stem: path.read_text() for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))
}
TOKENS = {name: MarkdownIt().enable("table").parse(text) for name, text in PAGES.items()}


def blocks(page, *languages):
    return [t.content for t in TOKENS[page] if t.type == "fence" and t.info in languages]


def steps(page):
    """Each shell command, with the output that is shown for it."""
    for token in TOKENS[page]:
        text = token.content.replace("\\\n", "")
        if token.info == "sh":
            yield from ((line, "") for line in text.splitlines())
        elif token.info == "console":
            yield from re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE)
