"""Applies the events that make Letopis forget: a memory, a fact's source, or a whole user."""

from datetime import UTC, datetime
from functools import partial

from domain.base import Address
from domain.dialogue.turns import as_data
from domain.employee import Employee, EmployeeErased
from domain.memory.facts import Memory
from domain.memory.profile import (
    Card,
    MemoryCleared,
    Profile,
    ProfileErased,
    ProfileEvent,
    SourceDeleted,
)
from services.contracts import inbound
from services.contracts.internal import Erased
from services.event_router.intake import Intake, followed_up
from services.store import signals
from services.store.commits import position_after
from services.store.heads import Head
from services.store.memories import memory_of
from services.store.store import Store


async def _end_of_log(store: Store) -> int:
    return position_after((await store.broker.last_sequences("LOG"))["LOG"]) - 1


async def _revised(store: Store, user: Address, profile: Profile, memory: Memory) -> Card:
    key = await store.keyring.key_of(*user)
    return profile.next_card(key.seal(as_data(memory)))


async def clear(intake: Intake, event: inbound.MemoryCleared) -> None:
    """What a person has removed stays removed, and unread messages stay unread for good."""
    store, cause = intake.store, intake.cause(event)

    async def decide(head: Head[Profile]) -> list[ProfileEvent]:
        profile, card = head.state, None
        if profile.card:
            removed = (await memory_of(store.keyring, profile.card)).removed
            card = await _revised(store, head.address, profile, Memory(removed=removed))
        return [MemoryCleared(datetime.now(UTC), cause, await _end_of_log(store), card)]

    await intake.write_once(store.profiles, event.user_id, cause, decide)


async def forget_source(store: Store, user: Address, position: int) -> None:
    """After the deletion of one of the user's messages. Safe to repeat."""

    async def decide(head: Head[Profile]) -> list[ProfileEvent]:
        profile, running = head.state, head.state.reading.running
        before = await memory_of(store.keyring, profile.card)
        if (after := before.without_sources([position])) != before:
            card = await _revised(store, user, profile, after)
            return [SourceDeleted(datetime.now(UTC), position, card)]
        is_being_read = running and profile.reading.position < position <= running.through_position
        return [SourceDeleted(datetime.now(UTC), position, None)] if is_being_read else []

    await store.profiles.execute_on_head(user, decide)


async def erase(intake: Intake, event: inbound.UserErased) -> None:
    store, cause = intake.store, intake.cause(event)
    user = Address(intake.workspace, event.user_id)

    async def decide(_: Head[Employee]) -> list[EmployeeErased]:
        # A read that finds no key may be out of date. The write that makes one cannot be.
        key_id = await store.keyring.id_of(*user) or (await store.keyring.key_of(*user)).ids[0]
        return [EmployeeErased(datetime.now(UTC), cause, key_id, await _end_of_log(store))]

    write = intake.write_once(store.employees, user.key, cause, decide)
    await followed_up(write, partial(_follow_up, store, user))


async def _follow_up(store: Store, user: Address) -> None:
    """It reaches only what the recorded erasure names, and so not a user who has returned."""
    erasure = (await store.employees.latest(user)).state.erasure
    assert erasure
    if erasure.key_id:
        await store.keyring.destroy(erasure.key_id)
        await signals.send(store.broker, Erased(erasure.key_id))
    now, through = datetime.now(UTC), erasure.through_position
    await store.profiles.execute(
        user, lambda p: [ProfileErased(now, through)] if p.erased_through < through else []
    )
