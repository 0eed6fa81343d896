"""How deep JSON from others may go. Parsers take far more than recursive Python can walk."""

import re
from itertools import accumulate

MAX_DEPTH = 256

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NO_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


def is_too_deep(data: bytes) -> bool:
    if data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return False
    brackets = _STRING.sub(b"", data).translate(_STEPS, _NO_BRACKETS)
    return any(map(MAX_DEPTH.__lt__, accumulate(memoryview(brackets).cast("b"))))
