"""Tokens for whoever holds the server's secret."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import msgspec

from domain.errors import SetupError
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
    claims = {"sub": user_id, "workspace": workspace, "permissions": permissions}
    try:
        caller = msgspec.convert(claims, Caller)
    except msgspec.ValidationError as error:
        raise SetupError(f"{error}.".replace("`$.sub`", "--user")) from None
    return issue_token(server_secret(environment), caller, datetime.now(UTC) + lifetime)
