"""Sign-in links. Their code is no token: it opens no route, and the console takes it only once."""

import base64
import hmac
from datetime import UTC, datetime, timedelta
from time import time
from typing import NamedTuple

import msgspec

from domain.errors import Refusal
from services.contracts.tokens import Caller, issue_token

LINK_LASTS_S = 3600
_SIGNATURE_BYTES = 16


class _Code(NamedTuple):
    user_id: str
    workspace: str
    permissions: tuple[str, ...]
    made_at: float
    session_s: int


def sign_in_link(base_url: str, secret: str, caller: Caller, session: timedelta) -> str:
    """A browser sends no fragment to a server, so no proxy logs it."""
    times = time(), int(session.total_seconds())
    data = msgspec.msgpack.encode(
        _Code(caller.user_id, caller.workspace, caller.permissions, *times)
    )
    text = base64.urlsafe_b64encode(_signature(secret, data) + data).decode().rstrip("=")
    return f"{base_url}/sign-in#{text}"


def _signature(secret: str, data: bytes) -> bytes:
    return hmac.digest(secret.encode(), b"sign-in " + data, "sha256")[:_SIGNATURE_BYTES]


class Codes:
    """What was spent is not stored, so a code from before this process began is refused too."""

    def __init__(self, secret: str) -> None:
        self._secret = secret
        self._began_at = time()
        self._spent: set[_Code] = set()

    def redeem(self, text: str) -> str:
        """Gives a token."""
        try:
            signed = base64.urlsafe_b64decode(text + "==")
        except ValueError:
            signed = b""
        signature, data = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
        if not hmac.compare_digest(signature, _signature(self._secret, data)):
            raise Refusal("unauthorized", "This is not a whole token or link of this Letopis.")
        code = msgspec.msgpack.decode(data, type=_Code)
        earliest = max(self._began_at, time() - LINK_LASTS_S)
        if code in self._spent or code.made_at < earliest:
            raise Refusal("unauthorized", "This link has been used, or is too old.")
        self._spent = {code, *(each for each in self._spent if each.made_at >= earliest)}
        caller = Caller(code.user_id, code.workspace, code.permissions)
        until = datetime.fromtimestamp(code.made_at + code.session_s, UTC)
        return issue_token(self._secret, caller, until)
