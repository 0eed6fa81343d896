"""What a model is not shown of a source's text, and may not add to it."""

import html
import re

_CJK = r"\u3000-\u9fff\uff00-\uffef"  # which put no space after an address or a mention
_LETTER = rf"[^\W{_CJK}]"
_TAG = r"</?[A-Za-z][A-Za-z0-9:-]*+(?:\s[^<>=]*+=[^<>]*+|\s*+/?)>|<[!?][^<>]*+>"
_ENTITY = r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|\w{2,32});"
_URL_START = (
    r"(?<![a-zA-Z0-9+.-])(?:[a-zA-Z][a-zA-Z0-9+.-]{1,20}://|(?i:www\.|mailto:)"
    r"|(?:[a-zA-Z0-9-]{1,63}\.){1,5}[a-z]{2,12}(?=/\w))"
)
_URL_PART = rf"(?:(?<=[/=#])[\u3040-\u9fff]++|[^\s<>\"{_CJK}])"
_EMAIL = r"(?<![A-Za-z0-9_.+-])[A-Za-z0-9_.+-]++@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++"
_ADDRESS = rf"{_URL_START}{_URL_PART}{{1,2000}}(?<![.,;:!?)\]'»”])|{_EMAIL}"
_SIGN = rf"(?<!{_LETTER})(?<!&)(?:@(?=\w)|\#(?=[^\W\d]))"  # of a mention or a channel
_MENTION = rf"{_SIGN}(?:{_LETTER}++(?:[.@-]{_LETTER}++)*+|\w++)"
_SLACK_MENTION = r"<[@#][^<>]++>"
_CODE = r"(?<!`)(?P<ticks>`++)(?:[^\n]{1,2000}?(?<!`)(?P=ticks)(?!`))?"
_EMOJI = r"(?<!\w):[a-z][a-z0-9_+-]*+:(?!\w)"
_PLACEHOLDER = r"\{\{[^{}]++\}\}|\$?\{[\w.]++\}|%\(\w++\)[sd]"
_CONTROL = r"[\x00-\x1f\x7f\x85\u2028\u2029]"

KEPT = "|".join(
    [
        _CODE,
        _SLACK_MENTION,
        _TAG,
        _ENTITY,
        _ADDRESS,
        _MENTION,
        _EMOJI,
        _PLACEHOLDER,
        rf"{_CONTROL}\s*+",
    ]
)

_SCRIPT = re.compile(r"<(script|style)\b.*?(?:</\1\s*>|\Z)", re.IGNORECASE | re.DOTALL)
_BREAKS = re.compile(rf"(?<! ) *+{_CONTROL}(?:{_CONTROL}| )*+")
_OURS = r"</?[gx][0-9]{1,6} ?/?>"
_FOREIGN = re.compile(rf"(?!{_OURS})(?:{_TAG})|```\w*|`", re.IGNORECASE)
_APOSTROPHE = re.compile(r"(?<=\w)`(?=\w)")
_ADDED = re.compile(rf"{_ADDRESS}|{_SIGN}")
_TAG_START = re.compile(r"<(?=[A-Za-z/!?@#])")
_LINK = re.compile(rf"{_ADDRESS}|{_MENTION}")


def without_markup(answer: str) -> str:
    """One line, in which only tags of our own kind are left."""
    answer = re.sub(_ENTITY, lambda entity: html.unescape(entity[0]), answer)
    answer = _APOSTROPHE.sub("’", _SCRIPT.sub("", answer))
    return _BREAKS.sub(" ", _FOREIGN.sub("", answer)).strip()


def plain(words: str) -> str:
    """The source's addresses and mentions are hidden from the model, so any here are its own."""
    for _ in range(3):  # taking one out can join the halves of another
        words, count = _ADDED.subn("", words)
        if not count:
            return _TAG_START.sub("< ", words)
    return ""


def margins(before: str, kept: str, after: str) -> tuple[str, str]:
    """The spaces without which an address or a mention would be lost, or would grow."""
    if not _LINK.fullmatch(kept):
        return "", ""
    is_found, grown = _LINK.match(before[-1:] + kept, len(before[-1:])), _LINK.match(kept + after)
    has_ended = grown and grown[0] == kept and not after[:1].isalnum()
    return "" if is_found else " ", "" if has_ended else " "
