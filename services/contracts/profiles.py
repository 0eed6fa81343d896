"""The shapes of the profile routes."""

from datetime import datetime
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from services.contracts.inbound import Id
from services.contracts.resources import Resource


class Source(Resource):
    conversation_id: str
    message_id: str | None
    excerpt: str


class Fact(Resource):
    """`editorId` is null for the model's, which have `sources`."""

    field: str
    key: str | None
    value: Any
    at: datetime
    editor_id: str | None
    sources: list[Source]


class EmployeeProfile(Resource, omit_defaults=True):
    """`facts` is for the owner alone, and is not in lists."""

    user_id: str
    department_id: str | None
    summary: str
    current_projects: list[str]
    preferences: dict[str, Any]
    frequent_intents: list[str]
    access_level: str
    metadata: dict[str, Any]
    profile_version: int
    last_extracted_at: datetime | None
    facts: list[Fact] | None = None


class Change(Fact):
    action: Literal["added", "changed", "removed"]


class ProfileRevision(Resource):
    at: datetime
    cause: Literal["extraction", "edit", "message_deleted", "cleared"]
    editor_id: str | None
    request_id: str | None
    profile_version: int
    access_level: str
    changes: list[Change]


class ProfilePatch(Struct, rename="camel", forbid_unknown_fields=True):
    """Arrays are replaced, and objects merged. Other fields of a profile may come unchanged."""

    summary: str | UnsetType | None = UNSET
    current_projects: list[str] | UnsetType | None = UNSET
    preferences: dict[str, Any] | UnsetType | None = UNSET
    frequent_intents: list[str] | UnsetType | None = UNSET
    metadata: dict[str, Any] | UnsetType | None = UNSET
    access_level: Id | UnsetType | None = UNSET
    user_id: str | UnsetType = UNSET
    department_id: str | UnsetType | None = UNSET
    profile_version: int | UnsetType = UNSET
    last_extracted_at: datetime | UnsetType | None = UNSET
    facts: Any = UNSET  # it only describes the rest, and is ignored
