"""The profiles in a visitor's scope, and the forms that change one."""

import secrets
from typing import Any, Literal, NamedTuple

import msgspec
from litestar import get, post
from litestar.params import FromQuery
from msgspec import Struct

from domain.dialogue.turns import as_data
from domain.memory.facts import ARRAYS, CAPS, OBJECTS, Field
from services.console.api import Declined, segment, url
from services.console.visit import Page, Text, Visit, read_form, see
from services.contracts.inbound import MemoryCleared, PreferenceChanged
from services.contracts.profiles import EmployeeProfile, Fact, ProfileRevision
from services.contracts.resources import Items, Preferences

REVISIONS = 10  # on a page


class Line(NamedTuple):
    key: str | None
    value: Any
    fact: Fact | None  # where it came from, which only its owner is told


class _Edit(Struct):
    user: Text
    field: Field
    etag: str = ""
    key: str = ""
    old: str = ""  # as JSON, which a browser leaves as it is
    value: str = ""
    remove: bool = False


class _Choice(Struct):
    action: Literal["clear", "opt-out", "opt-in"]


@get("/people")
async def get_people(
    visit: Visit, department: FromQuery[str] = "", cursor: FromQuery[str] = ""
) -> Page:
    api, path = visit.api, "/api/v1/employee-profiles"
    found = await api.get(Items[EmployeeProfile], path, departmentId=department, cursor=cursor)
    departments = [department, *(each.department_id for each in found.items)]
    names = await api.names([each.user_id for each in found.items], departments)
    return await visit.page("people", profiles=found, department=department, names=names)


@get("/people/one")
async def get_person(visit: Visit, id: FromQuery[str] = "", cursor: FromQuery[str] = "") -> Page:
    return await _page(visit, id or visit.caller.user_id, cursor)


async def _page(
    visit: Visit,
    user_id: str,
    cursor: str = "",
    declined: Declined | None = None,
    unsaved: _Edit | None = None,
) -> Page:
    api, path, is_own = visit.api, _path(user_id), user_id == visit.caller.user_id
    profile, etag = await _profile(visit, user_id)
    preferences, history = None, Items[ProfileRevision]([], None)
    if is_own:
        preferences = await api.get(Preferences, f"{path}/preferences")
        history = await api.get(
            Items[ProfileRevision], f"{path}/profile/history", limit=REVISIONS, cursor=cursor
        )
    editors = [each.editor_id for each in (*((profile and profile.facts) or ()), *history.items)]
    return await visit.page(
        "person",
        declined,
        user_id=user_id,
        profile=profile,
        etag=etag,
        lines={field: _lines(profile, field) for field in CAPS},
        objects=OBJECTS,
        as_data=as_data,
        preferences=preferences,
        history=history,
        unsaved=unsaved,
        names=await api.names([user_id, *editors], [profile.department_id] if profile else []),
    )


def _path(user_id: str) -> str:
    return f"/api/v1/employees/{segment(user_id)}"


async def _profile(visit: Visit, user_id: str) -> tuple[EmployeeProfile | None, str]:
    """One's own page is there before one's profile is."""
    try:
        async with visit.api.open("GET", f"{_path(user_id)}/profile") as opened:
            return await opened.read(EmployeeProfile), opened.headers["etag"]
    except Declined as declined:
        if declined.failure.code != "not_found" or user_id != visit.caller.user_id:
            raise
    return None, ""


def _lines(profile: EmployeeProfile | None, field: Field) -> list[Line]:
    if profile is None or not (held := msgspec.to_builtins(profile)[field]):
        return []
    pairs = (
        held.items()
        if field in OBJECTS
        else [(None, v) for v in (held if field in ARRAYS else [held])]
    )
    facts = {(f.key, as_data(f.value)): f for f in profile.facts or () if f.field == field}
    return [Line(key, value, facts.get((key, as_data(value)))) for key, value in pairs]


@post("/people/edit")
async def post_edit(visit: Visit) -> Page:
    edit = await read_form(visit.request, _Edit)
    try:
        profile, etag = await _profile(visit, edit.user)
        patch = {edit.field: _changed(_lines(profile, edit.field), edit)}
        headers = {"if-match": edit.etag} if etag else {}
        await visit.api.call(object, "PATCH", f"{_path(edit.user)}/profile", patch, headers)
    except Declined as declined:
        return await _page(visit, edit.user, declined=declined, unsaved=edit)
    return see(f"{url('/people/one', id=edit.user)}#{edit.field}")


def _changed(lines: list[Line], edit: _Edit) -> object:
    new = None if edit.remove else edit.value.strip() or None
    old = next((line for line in lines if as_data([line.key, line.value]) == edit.old), None)
    if edit.field in ARRAYS:
        values = [new if line is old else line.value for line in lines]
        return [*filter(None, values if old else [*values, new])]
    if edit.field not in OBJECTS:
        return new
    if old is None:
        return {edit.key.strip(): new} if new else {}
    return {old.key: old.value if new == as_data(old.value) else new}  # a number stays one


@post("/people/memory")
async def post_choice(visit: Visit) -> Page:
    action = (await read_form(visit.request, _Choice)).action
    id_, me = secrets.token_hex(16), visit.caller.user_id
    await visit.api.post_event(
        MemoryCleared(id=id_, user_id=me)
        if action == "clear"
        else PreferenceChanged(id=id_, user_id=me, memory_enabled=action == "opt-in")
    )
    return see("/people/one")


ROUTES = (get_people, get_person, post_edit, post_choice)
