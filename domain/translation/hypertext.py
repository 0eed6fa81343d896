"""HTML. Every tag stays byte for byte, so it is only cut into tokens, and never made a tree.

Python's own parser does not say where a token ends, and takes quadratic time over unclosed ones.
"""

import html
import re
from collections.abc import Iterable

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
_NOT_FOR_TRANSLATION = re.compile(
    r"""\s(?:translate\s*=\s*["']?no\b|data-type\s*=\s*["']?(?:mention|reference)\b
    |class\s*=\s*["']?[^"'>]{0,500}?\b(?:notranslate|mention)\b)""",
    re.IGNORECASE | re.VERBOSE,
)
_CODE = {"code", "kbd", "math", "pre", "samp", "script", "style", "svg", "textarea", "tt", "var"}
_EMPTY = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "wbr"}
_INLINE = {
    "a",
    "abbr",
    "b",
    "bdi",
    "bdo",
    "big",
    "cite",
    "code",
    "data",
    "del",
    "dfn",
    "em",
    "font",
}
_INLINE |= {"i", "img", "ins", "kbd", "mark", "math", "q", "s", "samp", "small", "span", "strike"}
_INLINE |= {"strong", "sub", "sup", "svg", "time", "tt", "u", "var", "wbr"}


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


def settled(tokens: Iterable[Token]) -> list[Token]:
    """Code and mentions become one token each, and only tags within a sentence stay spans."""
    done, rest = [], iter(tokens)
    for token in rest:
        if token.kind not in ("open", "close") or not token.raw.startswith("<"):
            done.append(token)
            continue
        name, raws, is_whole = token.text, [token.raw], token.text in _EMPTY
        if token.kind == "open" and not is_whole:
            is_whole = name in ("svg", "math") and token.raw.endswith("/>")
            depth = int(not is_whole and _is_kept(token))
            while depth and (inner := next(rest, None)):
                raws.append(inner.raw)
                depth += {"open": 1, "close": -1}.get(inner.kind, 0) if inner.text == name else 0
                is_whole = True
        kind = "barrier" if name not in _INLINE else "atom" if is_whole else token.kind
        done.append(Token(kind, name, "".join(raws)))
    return done


def _is_kept(tag: Token) -> bool:
    return tag.text in _CODE or bool(_NOT_FOR_TRANSLATION.search(tag.raw))


def _words(raw: str) -> Token:
    try:
        return Token("words", _SPACES.sub(" ", html.unescape(raw)), raw)
    except ValueError:
        raise Refusal("invalid_request", "`text` has an entity of thousands of digits.") from None
