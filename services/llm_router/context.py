"""What every step of a request has at hand."""

from dataclasses import dataclass
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec
from async_lru import alru_cache
from msgspec.structs import replace

from domain import space
from domain.base import Address, Sealed
from domain.conversation import transcript
from domain.conversation.events import MessagePosted, Question, RequestAccepted
from domain.conversation.request import ERASED, Request
from domain.conversation.state import Conversation
from domain.conversation.transcript import Day
from domain.conversation.work import Work
from domain.dialogue.briefing import Briefing
from domain.dialogue.limits import Limits
from domain.dialogue.materials import About
from domain.dialogue.turns import Templates
from domain.errors import Refusal
from domain.memory.facts import Fact
from domain.memory.prompts import IN_A_CHAT, profile_within
from domain.space import SpaceSettings
from services.store.commits import sequence_of
from services.store.heads import Head
from services.store.keyring import DataKey
from services.store.memories import memory_of
from services.store.store import Store

PROFILE_SHARE = 0.15  # of a prompt's room


@dataclass(frozen=True)
class Context:
    store: Store
    templates: Templates
    head: Head[Conversation]
    work: Work
    key: DataKey
    settings: SpaceSettings
    day: Day
    briefing: Briefing
    facts: list[Fact]  # that the user's profile gives to this prompt

    @property
    def workspace(self) -> str:
        return self.head.address.workspace

    @property
    def question(self) -> Question:
        return self.work.request.question

    def briefing_within(self, limits: Limits) -> Briefing:
        if not self.facts:
            return self.briefing
        profile = profile_within(self.facts, int(limits.budget * PROFILE_SHARE), limits.tokens_in)
        return replace(self.briefing, profile=profile)

    # These two may be large, so they are read from the log, and kept in no aggregate or table.

    async def materials[T](self, kind: type[T]) -> T | None:
        question = self.question
        if not question.has_materials:
            return None
        commit = await _commit_after(self.store, self.head.address, question.seen.conversation)
        text = self.work.key.unseal(commit.materials[question.request_id])
        return msgspec.json.decode(text, type=kind)

    async def about(self, message_position: int | None) -> About | None:
        if message_position is None:
            return None
        before = sequence_of(message_position) - 1
        commit = await _commit_after(self.store, self.head.address, before)
        return await self.store.keyring.open_as(commit.abouts[message_position], About)


class _Large(NamedTuple):
    materials: dict[str, Sealed]  # by request id
    abouts: dict[int, Sealed]  # by the position of their message


@alru_cache(maxsize=16)  # hundreds of completions may share one commit
async def _commit_after(store: Store, address: Address, sequence: int) -> _Large:
    head, large = await store.conversations.at_least(address, sequence + 1), _Large({}, {})
    for recorded in (await anext(store.conversations.commits_after(head, sequence))).events:
        match event := recorded.event:
            case RequestAccepted(materials=Sealed() as materials):
                large.materials[event.question.request_id] = materials
            case MessagePosted(about=Sealed() as about):
                large.abouts[recorded.position] = about
    return large


async def gather_context(
    store: Store, templates: Templates, workspace: str, request: Request
) -> Context:
    question, seen = request.question, request.question.seen
    address = Address(workspace, question.conversation_id)
    head = await store.conversations.at_least(address, seen.conversation + 1)
    settings = (await store.spaces.at_least(Address(workspace), seen.workspace)).state
    if question.space_id:
        own = await store.spaces.at_least(Address(workspace, question.space_id), seen.space)
        settings = space.inherit(own.state, settings)
    day = transcript.day_of(question.sent_at, ZoneInfo(settings.time_zone or "UTC"))

    user = Address(workspace, question.user_id)
    preferences = (await store.employees.at_least(user, seen.employee)).state.preferences
    briefing = Briefing(
        today=day.start.date(),
        in_channel=question.kind == "chat" and head.state.kind == "channel",
        language=question.language,
        shared_prompt=settings.shared_prompt,
        personal_context=await store.keyring.open(preferences.personal_context),
    )
    facts = []
    is_personal = question.kind in ("chat", "completion") and not briefing.in_channel
    if preferences.allows_memory and is_personal:
        memory = await memory_of(store.keyring, (await store.profiles.for_a_prompt(user)).card)
        facts = [fact for fact in memory.facts if fact.field in IN_A_CHAT]
    if (key := await store.keyring.find(question.user_id, (question.key_id,))) is None:
        raise Refusal.of(ERASED)
    return Context(store, templates, head, Work(request, key), key, settings, day, briefing, facts)
