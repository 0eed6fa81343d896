"""Bearer tokens: HS256 JWTs that name a user, their workspace and their permissions."""

from datetime import datetime
from functools import lru_cache
from time import time
from typing import Literal

import jwt
import msgspec

from domain.errors import Refusal
from services.contracts.inbound import WORKSPACE_ID, Id

Permission = Literal[
    "platform", "admin", "auditor", "global", "canManageEmployeeProfiles", "operator"
]
# These see everyone's requests and charges. Only `platform` sees their text as well.
OVERSEERS: tuple[Permission, ...] = ("platform", "admin", "auditor")
LEDGER_READERS: tuple[Permission, ...] = ("auditor", "platform")


class Caller(msgspec.Struct, frozen=True, rename={"user_id": "sub"}):
    user_id: Id
    workspace: str
    permissions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not WORKSPACE_ID.fullmatch(self.workspace):
            raise ValueError(f"Expected `workspace` to match {WORKSPACE_ID.pattern}")

    def has(self, *any_of: Permission) -> bool:
        return any(permission in self.permissions for permission in any_of)


def issue_token(secret: str, caller: Caller, expires_at: datetime) -> str:
    claims = msgspec.to_builtins(caller) | {"exp": expires_at}
    return jwt.encode(claims, jwt.Key.from_secret(secret, "HS256"))


def read_token(secret: str, token: str) -> Caller:
    caller, expires_at = _verified(secret, token)
    if expires_at <= time():
        raise Refusal("unauthorized", "The bearer token is not valid: it has expired.")
    return caller


@lru_cache(maxsize=4096)  # a caller sends the same token with every request
def _verified(secret: str, token: str) -> tuple[Caller, int]:
    # `iat` is no condition of validity: checking it would refuse an issuer whose clock is ahead.
    key = jwt.Key.from_secret(secret, "HS256")
    try:
        claims = jwt.decode(token, key, options={"require": ["exp"], "verify_iat": False})
        return msgspec.convert(claims, Caller), int(claims["exp"])
    except (jwt.InvalidTokenError, msgspec.ValidationError) as error:
        raise Refusal("unauthorized", f"The bearer token is not valid: {error}.") from None
