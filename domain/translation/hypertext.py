"""HTML. Every tag stays byte for byte, so it is only cut into tokens, and never made a tree.

Python's own parser does not say where a token ends, and takes quadratic time over unclosed ones.
"""

import html
import re
from collections import defaultdict

from domain.errors import Refusal
from domain.translation.tokens import Token, Translator

_NAME_ENDS = r"(?![^\s/>])"
_MARKUP = re.compile(
    rf"""<!--(?:-?>|.*?(?:--!?>|\Z))|<!\[CDATA\[.*?(?:\]\]>|\Z)
    |<(script|style|textarea|xmp|iframe|noembed|noframes|plaintext){_NAME_ENDS}
        .*?(?:</\1{_NAME_ENDS}[^>]*+>?|\Z)
    |</?[a-z](?:=\s*+"[^"]*+"?|=\s*+'[^']*+'?|[^>])*+>?
    |<[!?/][^>]*+>?""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_TAG_NAME = re.compile(r"<(/?)([a-z][^\s/>]*)", re.IGNORECASE)
_SPACES = re.compile(r"[ \t\r\n\f]+")
_ATTRIBUTE = re.compile(r"""(?<=[\s"'/])([\w-]++)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|([^\s>]++))""")
_NOT_FOR_TRANSLATION = {
    "translate": {"no"},
    "class": {"notranslate", "mention"},
    "data-type": {"mention", "reference"},
}
_CODE = {"code", "kbd", "math", "pre", "samp", "svg", "tt", "var"}
_NO_TEXT = {"script", "style", "textarea"}  # not even where they are never closed
_EMPTY = {"img", "wbr"}
_INLINE = {
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font"),
    *("i", "img", "ins", "kbd", "mark", "math", "q", "s", "samp", "small", "span", "strike"),
    *("strong", "sub", "sup", "svg", "time", "tt", "u", "var", "wbr"),
}


def rewrite(source: str, translate: Translator) -> str:
    tokens, at = [], 0
    for found in _MARKUP.finditer(source):
        markup = Token("barrier", "", found[0]) if found[1] else tag_token(found[0])
        tokens += [_words(source[at : found.start()]), markup]
        at = found.end()
    translated = translate(settled([*tokens, _words(source[at:])]))
    return "".join([html.escape(t.text, False) if t.raw is None else t.raw for t in translated])


def tag_token(raw: str) -> Token:
    """As yet each tag with a name opens or closes."""
    if (tag := _TAG_NAME.match(raw)) is None:
        return Token("barrier", "", raw)
    return Token("close" if tag[1] else "open", tag[2].lower(), raw)


def settled(tokens: list[Token]) -> list[Token]:
    """Code and mentions become one token each, and only tags within a sentence stay spans."""
    done, ends, at = [], _ends(tokens), 0
    while at < len(tokens):
        token, end = tokens[at], at
        if _is_tag(token):
            if token.kind == "open" and _is_kept(token):
                end = ends.get(at, len(tokens) if token.text in _NO_TEXT else at)
            is_whole = end > at or token.text in _EMPTY
            kind = "barrier" if token.text not in _INLINE else "atom" if is_whole else token.kind
            token = Token(kind, token.text, "".join([each.raw for each in tokens[at : end + 1]]))
        done.append(token)
        at = end + 1
    return done


def _ends(tokens: list[Token]) -> dict[int, int]:
    """Where each element that is closed ends."""
    ends, opened = {}, defaultdict[str, list[int]](list)
    for at, token in enumerate(tokens):
        if token.kind == "open":
            opened[token.text].append(at)
        elif token.kind == "close" and opened[token.text]:
            ends[opened[token.text].pop()] = at
    return ends


def _is_tag(token: Token) -> bool:
    return token.kind in ("open", "close") and token.raw.startswith("<")


def _is_kept(tag: Token) -> bool:
    return tag.text in _CODE | _NO_TEXT or any(
        _NOT_FOR_TRANSLATION.get(name, set()) & set("".join(value).split())
        for name, *value in _ATTRIBUTE.findall(tag.raw.lower())
    )


def _words(raw: str) -> Token:
    try:
        return Token("words", _SPACES.sub(" ", html.unescape(raw)), raw)
    except ValueError:
        raise Refusal("invalid_request", "`text` has an entity of thousands of digits.") from None
