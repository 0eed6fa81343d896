"""Whose profiles a caller may read: those of their department, and of all below it."""

from collections.abc import Iterable
from urllib.parse import unquote

import msgspec

from domain.errors import Refusal
from projections.database import Database
from projections.directory import is_within
from projections.profiles import PROFILES, ProfileRow
from services.api.session import Session
from services.contracts.inbound import Id

NO_PROFILE = "There is no such profile."


async def row_of(database: Database, session: Session, user_id: str) -> ProfileRow:
    return await PROFILES.get(database, session.workspace, user_id) or ProfileRow(user_id)


async def row_in_scope(session: Session, encoded_user_id: str) -> ProfileRow:
    """It has no card if the user has no profile. One out of scope is not known to exist."""
    try:
        user_id: str = msgspec.convert(unquote(encoded_user_id), Id)
    except msgspec.ValidationError:
        raise Refusal("not_found", NO_PROFILE) from None
    row = await row_of(await session.store.current_projections(), session, user_id)
    if user_id != session.caller.user_id and not await in_scope(session, [row.department_id]):
        raise Refusal("not_found", NO_PROFILE)
    return row


async def in_scope(session: Session, department_ids: Iterable[str | None]) -> set[str | None]:
    if session.caller.has("global"):
        return set(department_ids)
    database, workspace = session.store.database, session.workspace
    own = (await row_of(database, session, session.caller.user_id)).department_id
    return {each for each in set(department_ids) if await is_within(database, workspace, each, own)}


def require_owner(session: Session, row: ProfileRow) -> None:
    if row.user_id != session.caller.user_id:
        raise Refusal("forbidden", "A profile's history is for its owner alone.")
