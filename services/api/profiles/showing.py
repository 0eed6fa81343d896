"""A profile and its history, as far as the caller may see them."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import asdict

from domain.base import Address
from domain.memory import facts, profile
from domain.memory.editing import may_see
from domain.memory.facts import Fact, as_fields
from domain.memory.profile import Card, Revision
from projections.messages import deleted_positions, messages_at
from projections.profiles import ProfileRow
from services.api.session import Session
from services.contracts import profiles as shapes
from services.contracts.resources import excerpt
from services.store.memories import memory_of

_CAUSES: dict[type, Any] = {
    profile.Extracted: "extraction",
    profile.ProfileEdited: "edit",
    profile.SourceDeleted: "message_deleted",
    profile.MemoryCleared: "cleared",
}


def etag_of(card: Card) -> str:
    return f'"{card.revision}"'


async def show_profile(
    session: Session, row: ProfileRow, card: Card, *, in_list: bool = False
) -> shapes.EmployeeProfile:
    memory = await memory_of(session.store.keyring, card)
    is_owner = row.user_id == session.caller.user_id
    if card.revision != (row.card or card).revision:  # of the past
        memory = memory.without_sources(await _deleted(session))
    seen = [fact for fact in memory.facts if may_see(fact, is_owner=is_owner)]
    fields = as_fields(seen)
    return shapes.EmployeeProfile(
        user_id=row.user_id,
        department_id=row.department_id,
        summary=fields.get("summary", ""),
        current_projects=fields.get("currentProjects", []),
        preferences=fields.get("preferences", {}),
        frequent_intents=fields.get("frequentIntents", []),
        access_level=card.access_level,
        metadata=fields.get("metadata", {}),
        profile_version=card.version,
        last_extracted_at=card.last_extracted_at,
        facts=await _with_sources(session, seen) if is_owner and not in_list else None,
    )


async def show_history(
    session: Session, events: Iterable[Revision]
) -> list[shapes.ProfileRevision]:
    """A fact that went with its messages is gone from here too."""
    deleted, shown = await _deleted(session), []
    for event in events:
        assert event.card
        sealed = (
            event.changes if isinstance(event, profile.Extracted | profile.ProfileEdited) else None
        )
        changes = await session.store.keyring.open_all(sealed, facts.Change)
        kept = [(each.action, fact) for each in changes if (fact := each.fact.without(deleted))]
        sourced = await _with_sources(session, [fact for _, fact in kept])
        revision = shapes.ProfileRevision(
            at=event.at,
            cause=_CAUSES[type(event)],
            editor_id=event.editor_id if isinstance(event, profile.ProfileEdited) else None,
            request_id=event.request_id if isinstance(event, profile.Extracted) else None,
            profile_version=event.card.version,
            access_level=event.card.access_level,
            changes=[
                shapes.Change(**asdict(fact), action=action)
                for (action, _), fact in zip(kept, sourced, strict=True)
            ],
        )
        shown.append(revision)
    return shown


async def _deleted(session: Session) -> set[int]:
    owner = Address(session.workspace, session.caller.user_id)
    return await deleted_positions(session.store.database, owner)


async def _with_sources(session: Session, own: list[Fact]) -> list[shapes.Fact]:
    owner, keyring = Address(session.workspace, session.caller.user_id), session.store.keyring
    positions = {position for fact in own for position in fact.sources}
    found = await messages_at(session.store.database, owner, list(positions)) if positions else []
    sources = {
        each.position: shapes.Source(
            each.conversation_id, each.message_id, excerpt(await keyring.open(each.text))
        )
        for each in found
    }
    return [
        shapes.Fact(
            f.field,
            f.key,
            f.value,
            f.at,
            f.editor_id,
            [sources[each] for each in f.sources if each in sources],
        )
        for f in own
    ]
