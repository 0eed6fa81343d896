"""ProseMirror's JSON, in which only the text of text nodes changes."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import msgspec

from domain.dialogue.turns import as_data
from domain.errors import Refusal
from domain.nesting import is_too_deep
from domain.translation.tokens import Token, Translator, has_letters

MAX_DEPTH = 100

# By their names in lower case and without `_`, as schemas spell them in both ways.
_CODE_BLOCKS = {"codeblock", "mermaid", "math", "mathblock"}
_ATOMS = {"mention", "reference", "emoji", "inlinemath"}
_KEPT_MARKS = {"code", "mention"}

Node = dict[str, Any]


def rewrite(source: str, translate: Translator) -> str:
    if is_too_deep(data := source.removeprefix("\ufeff").encode()):
        raise _too_deep()
    try:
        document = msgspec.json.decode(data)
    except msgspec.DecodeError as error:
        raise _not_markup(str(error)) from None
    if _checked(document)["type"] == "text":
        raise _not_markup("a text node must be within another")
    return as_data(_rewritten(document, translate, 0))


def _rewritten(node: Node, translate: Translator, depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise _too_deep()
    if not node.get("content") or _name(node) in _CODE_BLOCKS:
        return node
    children = [_checked(child) for child in node["content"]]
    tokens: list[Token] = []
    for is_plain, run in groupby(children, _is_plain):
        if is_plain:  # an address may lie across two
            tokens.append(Token("words", "".join([child["text"] for child in run])))
        else:
            tokens += [each for child in run for each in _tokens(child, translate, depth)]
    plain = next(filter(_is_plain, children), {"type": "text"})
    return node | {"content": list(_nodes(translate(tokens), plain))}


def _tokens(node: Node, translate: Translator, depth: int) -> list[Token]:
    if node["type"] == "text":
        if _KEPT_MARKS & set(map(_name, node.get("marks") or ())) or not has_letters(node["text"]):
            return [Token("atom", raw=node)]
        return [Token("open", raw=node), Token("words", node["text"]), Token("close")]
    if _name(node) in _ATOMS or not ("content" in node or _name(node) == "hardbreak"):
        return [Token("atom", raw=node)]
    return [Token("barrier", raw=_rewritten(node, translate, depth + 1))]


def _nodes(tokens: list[Token], plain: Node) -> Iterator[Node]:
    around = plain
    for is_text, run in groupby(tokens, lambda token: token.kind in ("words", "kept")):
        if is_text:
            if text := "".join([token.text for token in run]):
                yield around | {"text": text}
            continue
        for token in run:
            around = token.raw if token.kind == "open" else plain
            if token.kind in ("atom", "barrier"):
                yield token.raw


def _is_plain(node: Node) -> bool:
    return node["type"] == "text" and not (node.get("marks") or node.get("attrs"))


def _name(node: Node) -> str:
    return str(node["type"]).lower().replace("_", "")


def _checked(node: Any) -> Node:
    if not (isinstance(node, dict) and isinstance(node.get("type"), str)):
        raise _not_markup("each node and mark must be an object with a `type`")
    if not all(isinstance(node.get(name) or [], list) for name in ("content", "marks")):
        raise _not_markup("`content` and `marks` must be arrays")
    if node["type"] == "text" and not isinstance(node.get("text"), str):
        raise _not_markup("a text node must have a `text`")
    if not all(isinstance(mark, dict) and "type" in mark for mark in node.get("marks") or ()):
        raise _not_markup("each node and mark must be an object with a `type`")
    return node


def _not_markup(reason: str) -> Refusal:
    return Refusal("invalid_request", f"`text` is not ProseMirror's JSON: {reason}.")


def _too_deep() -> Refusal:
    return Refusal("too_large", f"`text` may have nodes at most {MAX_DEPTH} deep.")
