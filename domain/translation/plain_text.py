"""Plain text, whose lines stay lines."""

import re

from domain.translation.tokens import Token, Translator

_BETWEEN_LINES = re.compile(
    r"(^```[^`\n]*+$.*?(?:^```|\Z)|[\r\n]|^[ \t]*+[-*•>] )", re.DOTALL | re.MULTILINE
)


def rewrite(source: str, translate: Translator) -> str:
    parts = enumerate(_BETWEEN_LINES.split(source))
    tokens = [Token("barrier" if index % 2 else "words", part) for index, part in parts]
    return "".join([token.text for token in translate(tokens)])
