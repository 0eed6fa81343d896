"""The settings of a space, or of the workspace, which its spaces inherit."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec.structs import astuple, replace

from domain.base import CausedEvent, Value
from domain.errors import Refusal
from domain.levels import Level, Levels


class SpaceSettings(Value, frozen=True):
    level: str | None = None
    max_level: str | None = None
    asr_level: str | None = None
    language: str | None = None
    shared_prompt: str | None = None
    time_zone: str | None = None
    meeting_summary: bool | None = None
    folders: tuple[str, ...] | None = None


class SettingsChanged(CausedEvent, frozen=True, tag="space.settings_changed"):
    settings: SpaceSettings


def evolve(_: SpaceSettings, event: SettingsChanged) -> SpaceSettings:
    return event.settings


def changed(
    settings: SpaceSettings, changes: Mapping[str, Any], levels: Levels, asr_levels: Levels | None
) -> SpaceSettings:
    for field, known in (("level", levels), ("max_level", levels), ("asr_level", asr_levels)):
        if known and (level_id := changes.get(field)):
            known.named(level_id)
    return replace(settings, **changes)


def inherit(space: SpaceSettings, workspace: SpaceSettings) -> SpaceSettings:
    pairs = zip(astuple(space), astuple(workspace), strict=True)
    return SpaceSettings(*(inherited if own is None else own for own, inherited in pairs))


def level_for(
    feature: Literal["chat", "summary"] | None,
    levels: Levels,
    named: str | None,
    space: SpaceSettings,
    workspace: SpaceSettings,
) -> Level:
    wanted = named or space.level or workspace.level
    level = levels.choose(wanted, space.max_level, workspace.max_level)
    if feature and not getattr(level.features, feature):
        raise Refusal("feature_disabled", f"{feature.title()} is turned off at level {level.id!r}.")
    return level
