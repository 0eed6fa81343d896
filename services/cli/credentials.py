"""Tokens and sign-in links, for whoever holds the server's secret."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import msgspec

from domain.errors import SetupError
from services.contracts.sign_in import sign_in_link
from services.contracts.tokens import Caller, issue_token
from services.settings.data_dir import server_secret
from services.settings.environment import Environment


def local_token(
    environment: Environment,
    workspace: str,
    user_id: str,
    permissions: Sequence[str],
    lifetime: timedelta,
) -> str:
    caller = _caller(workspace, user_id, permissions)
    return issue_token(server_secret(environment), caller, datetime.now(UTC) + lifetime)


def local_link(
    environment: Environment,
    workspace: str,
    user_id: str,
    permissions: Sequence[str],
    lifetime: timedelta,
) -> str:
    caller = _caller(workspace, user_id, permissions)
    return sign_in_link(environment.base_url, server_secret(environment), caller, lifetime)


def _caller(workspace: str, user_id: str, permissions: Sequence[str]) -> Caller:
    claims = {"sub": user_id, "workspace": workspace, "permissions": permissions}
    try:
        return msgspec.convert(claims, Caller)
    except msgspec.ValidationError as error:
        raise SetupError(f"{error}.".replace("`$.sub`", "--user")) from None
