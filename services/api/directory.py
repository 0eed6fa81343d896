"""The routes of levels, settings and preferences."""

from typing import Annotated
from urllib.parse import unquote

import msgspec
from litestar import get
from litestar.params import QueryParameter

from domain import space
from domain.employee import Employee
from domain.space import SpaceSettings
from projections.directory import EMPLOYEES, SPACES
from services.api.session import Session, UserInPath
from services.contracts.resources import Level, Preferences, Settings
from services.settings.config import Registry


@get("/levels")
async def get_levels(session: Session) -> list[Level]:
    """Every level, by `order`."""
    return _shown(session.backend.config.llm)


@get("/asr-levels")
async def get_asr_levels(session: Session) -> list[Level]:
    """Every level of transcription, by `order`. Its multiplier is for each second."""
    asr = session.backend.config.asr
    return _shown(asr) if asr else []


def _shown(registry: Registry) -> list[Level]:
    def is_mock(level_id: str) -> bool:
        return all(each.provider == "mock" for each in registry.serving(level_id))

    return [
        Level(each.id, each.order, each.label, float(each.token_multiplier), is_mock(each.id))
        for each in registry.levels().in_order()
    ]


@get("/api/v1/settings")
async def get_settings(
    session: Session, space_id: Annotated[str | None, QueryParameter(name="spaceId")] = None
) -> Settings:
    """The workspace's settings, or a space's with what it inherits."""
    session.require("platform", "admin")
    database = await session.store.current_projections()
    own = await SPACES.get(database, session.workspace, space_id or "") or SpaceSettings()
    workspace = await SPACES.get(database, session.workspace) or SpaceSettings()
    fields, own_fields = msgspec.to_builtins((space.inherit(own, workspace), own))
    inherited = [name for name, value in fields.items() if value != own_fields[name]]
    return msgspec.convert(fields | {"inherited": inherited}, Settings)


@get("/api/v1/employees/{userId:str}/preferences")
async def get_preferences(session: Session, user_id: UserInPath) -> Preferences:
    """A user's own preferences."""
    user_id = unquote(user_id)
    if user_id != session.caller.user_id:
        session.require("platform")
    database = await session.store.current_projections()
    employee = await EMPLOYEES.get(database, session.workspace, user_id) or Employee()
    preferences = employee.preferences
    context = await session.store.keyring.open(preferences.personal_context)
    return Preferences(context or None, preferences.language, preferences.allows_memory)
