"""Plain text, whose lines stay lines."""

import re

from domain.translation.tokens import Token, Translator

_FENCED = r"^[ \t]*+(?:```|~~~)[^`\n]*+$.*?(?:^[ \t]*+(?:```|~~~)|\Z)"
_BULLET = r"^[\ufeff \t]*+(?:[-*+•>]|[0-9]{1,3}[.)]) "
_BETWEEN_LINES = re.compile(rf"({_FENCED}|{_BULLET}|[\r\n])", re.DOTALL | re.MULTILINE)


def rewrite(source: str, translate: Translator) -> str:
    parts = enumerate(_BETWEEN_LINES.split(source))
    tokens = [Token("barrier" if index % 2 else "words", part) for index, part in parts]
    return "".join([token.text for token in translate(tokens)])
