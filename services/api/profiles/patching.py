"""The route that edits a profile."""

import asyncio
from datetime import UTC, datetime

import msgspec
from litestar import Response, patch
from msgspec import UNSET
from msgspec.structs import astuple, replace

from domain.base import Address
from domain.errors import Refusal
from domain.memory.editing import Editor, edit
from domain.memory.facts import CAPS
from domain.memory.profile import STANDARD, Card, Profile, ProfileEdited, ProfileEvent
from projections.profiles import ProfileRow
from services.api.profiles.scope import row_in_scope
from services.api.profiles.showing import etag_of, show_profile
from services.api.session import HttpRequest, Session, UserInPath, read_body
from services.contracts.decoding import decode_json
from services.contracts.profiles import EmployeeProfile, ProfilePatch
from services.providers.morphology import lemmas
from services.store.heads import Head
from services.store.memories import memory_of, sealed_with_changes

MAX_BODY_BYTES = 1024 * 1024

_PATCH = msgspec.json.Decoder(ProfilePatch)


@patch("/api/v1/employees/{userId:str}/profile", request_max_body_size=MAX_BODY_BYTES)
async def patch_profile(
    request: HttpRequest, session: Session, user_id: UserInPath
) -> Response[EmployeeProfile]:
    """Creates the profile if there is none. It honours `If-Match`."""
    store, row, me = session.store, await row_in_scope(session, user_id), session.caller.user_id
    if row.user_id != me:
        session.require("canManageEmployeeProfiles")
    given = decode_json(_PATCH, await read_body(request, MAX_BODY_BYTES), "invalid_request")
    sent = dict(zip(given.__struct_encode_fields__, astuple(given), strict=True))
    changes = {field: sent[field] for field in CAPS if sent[field] is not UNSET}
    user = Address(session.workspace, row.user_id)

    async def decide(head: Head[Profile]) -> list[ProfileEvent]:
        profile = head.state
        _check_etag(request.headers.get("if-match"), profile.card)
        _check_fixed(session, row, profile.card or Card(), given)
        store.keyring.recheck()  # a key that has just been erased would take the edit with it
        key, before = (
            await store.keyring.key_of(*user),
            await memory_of(store.keyring, profile.card),
        )
        editor = Editor(me, row.user_id == me, datetime.now(UTC), lemmas)
        after = await asyncio.to_thread(edit, before, changes, editor)
        memory, changed = sealed_with_changes(key, before, after)
        card = profile.next_card(memory)
        if given.access_level is not UNSET:
            card = replace(card, access_level=given.access_level or STANDARD)
        return [ProfileEdited(editor.at, me, card, changed)]

    [edited] = (await store.profiles.execute_on_head(user, decide)).events
    assert isinstance(edited, ProfileEdited)
    shown = await show_profile(session, replace(row, card=edited.card), edited.card)
    return Response(shown, headers={"ETag": etag_of(edited.card)})


def _check_etag(header: str | None, card: Card | None) -> None:
    # A proxy that compresses makes a tag weak, and people leave its quotes out.
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in (header or "").split(",")}
    if header is not None and not (card and tags & {"*", str(card.revision)}):
        raise Refusal("precondition_failed", "The profile has changed. Read it again.")


def _check_fixed(session: Session, row: ProfileRow, card: Card, given: ProfilePatch) -> None:
    fixed: dict[str, tuple[object, object]] = {
        "userId": (given.user_id, row.user_id),
        "departmentId": (given.department_id, row.department_id),
        "profileVersion": (given.profile_version, card.version),
        "lastExtractedAt": (given.last_extracted_at, card.last_extracted_at),
    }
    if row.user_id == session.caller.user_id:
        level = STANDARD if given.access_level is None else given.access_level
        fixed["accessLevel"] = level, card.access_level
    for name, (sent, current) in fixed.items():
        if sent is not UNSET and sent != current:
            raise Refusal("forbidden", f"`{name}` is not yours to change.")
