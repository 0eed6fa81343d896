"""Opens a request that does not pass through the inbox, as no event must stay in order with it."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import Literal

from msgspec.structs import replace

from domain import space, summaries
from domain.base import Address, Sealed
from domain.conversation import state as conversation
from domain.conversation.events import (
    ConversationEvent,
    Question,
    RequestAccepted,
    RequestKind,
    Sequences,
)
from domain.conversation.state import Conversation
from domain.employee import Employee
from domain.levels import Level, Levels
from domain.space import SpaceSettings
from services.contracts.internal import Job
from services.settings.config import Registry
from services.store.heads import Head
from services.store.keyring import DataKey
from services.store.store import Store

CALLS_IN_A_DEADLINE = 4


def new_request_id(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(20)}"


@dataclass(frozen=True)
class Asker:
    """A user in a space, as they now stand."""

    key: DataKey
    employee: Head[Employee]
    workspace: Head[SpaceSettings]
    space: Head[SpaceSettings]

    @property
    def settings(self) -> SpaceSettings:
        return space.inherit(self.space.state, self.workspace.state)

    def level(
        self, levels: Levels, named: str | None, feature: Literal["chat", "summary"] | None = None
    ) -> Level:
        return space.level_for(feature, levels, named, self.space.state, self.workspace.state)

    def question(
        self,
        kind: RequestKind,
        request_id: str,
        conversation_id: str,
        registry: Registry,
        level: Level,
        expected_calls: int = 1,
    ) -> Question:
        now, deadlines = datetime.now(UTC), -(-expected_calls // CALLS_IN_A_DEADLINE)
        return Question(
            kind=kind,
            request_id=request_id,
            conversation_id=conversation_id,
            message_id=request_id,
            sent_at=now,
            user_id=self.key.owner,
            key_id=self.key.ids[0],
            department_id=self.employee.state.identity.department_id,
            space_id=self.space.address.key or None,
            level=level.id,
            models=registry.models_at(level.id),
            has_materials=False,
            seen=Sequences(0, self.employee.sequence, self.workspace.sequence, self.space.sequence),
            deadline=now + timedelta(seconds=registry.deadline_seconds * deadlines),
        )

    def summary(
        self, request_id: str, conversation_id: str, llm: Registry, level: Level, source_bytes: int
    ) -> Question:
        context_tokens = llm.least_capabilities(level.id).max_context_tokens
        # It may first have to wait for a meeting's chunks.
        calls = summaries.expected_calls(source_bytes, context_tokens) + CALLS_IN_A_DEADLINE
        return self.question("summary", request_id, conversation_id, llm, level, calls)


async def find_asker(store: Store, user: Address, space_id: str | None = None) -> Asker:
    now, everywhere = monotonic(), Address(user.workspace)
    employee, workspace = await asyncio.gather(
        store.employees.since(user, now), store.spaces.since(everywhere, now)
    )
    own = Head(everywhere, SpaceSettings())
    if space_id:
        own = await store.spaces.since(Address(user.workspace, space_id), now)
    return Asker(await store.keyring.key_of(*user), employee, workspace, own)


def accepting(
    head: Head[Conversation], question: Question, materials: Sealed | None = None
) -> list[ConversationEvent]:
    seen = replace(question.seen, conversation=head.sequence)
    question = replace(question, seen=seen, has_materials=materials is not None)
    return conversation.accept(head.state, RequestAccepted(question.sent_at, question, materials))


async def open_request(
    store: Store,
    workspace: str,
    question: Question,
    materials: Sealed | None = None,
    exists: Callable[[Head[Conversation]], Awaitable[object]] | None = None,
) -> None:
    """With `exists`, which tells of an earlier request under its id, it is safe to repeat."""

    async def decide(head: Head[Conversation]) -> list[ConversationEvent]:
        if question.request_id in head.state.open or (exists and await exists(head)):
            return []
        return accepting(head, question, materials)

    address = Address(workspace, question.conversation_id)
    events, head = await store.conversations.execute_on_head(address, decide)
    await start_if_next(store, head, question.request_id, is_repeat=not events)


async def start_if_next(
    store: Store, head: Head[Conversation], request_id: str, *, is_repeat: bool
) -> None:
    """A request that must wait is started by the ending of the one before it."""
    request, current_at = head.state.open.get(request_id), None if is_repeat else head.sequence
    if request and conversation.is_next(head.state, request.question):
        await store.jobs.start(Job.of(head.address.workspace, request.question, current_at))
