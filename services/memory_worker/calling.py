"""An extraction's call is a request like any other, but for this: it gives way to every reply."""

import asyncio
from datetime import UTC, datetime, timedelta

from domain.base import Address
from domain.conversation import state as conversation
from domain.conversation.events import ConversationEvent, Question, RequestAccepted, Sequences
from domain.conversation.request import Request
from domain.conversation.state import Conversation
from domain.dialogue.materials import CallerPrompt
from domain.dialogue.turns import as_data
from domain.ledger import plans
from domain.ledger.usage import affordable
from projections.requests import REQUESTS
from services.contracts.internal import Cancelled, Job
from services.settings.config import Config
from services.settings.memory import MemorySettings
from services.store import signals
from services.store.heads import Head
from services.store.keyring import DataKey
from services.store.lookups import look_up
from services.store.store import Store

LOOK_EVERY_S = 0.1
OVERHEAD_TOKENS = 200
LEAST_ROOM_BYTES = 2500


def _address(user: Address) -> Address:
    """It holds no messages, so a chat of the same id takes no harm."""
    return Address(user.workspace, f"memory/{user.key}")


class Caller:
    def __init__(self, store: Store, config: Config, settings: MemorySettings) -> None:
        self._store = store
        self._config = config
        self._settings = settings

    async def has_free_slot(self) -> bool:
        queue = self._store.jobs.queue_of("llm", self._settings.models[0].provider_id)
        await queue.look()
        return queue.free_slots > queue.waiting

    async def room_bytes(self, workspace: str) -> int:
        """For a prompt: no more than the budget surely covers."""
        settings = self._settings
        ledger = (await self._store.ledgers.latest(Address(workspace))).state
        available = plans.bring_to(ledger, self._config.billing.moment())[0].available
        if available is None or not settings.level.token_multiplier:
            return settings.room_bytes
        tokens = affordable(available, settings.level.token_multiplier)
        room = tokens - settings.output_tokens - OVERHEAD_TOKENS  # no token is shorter than a byte
        return min(room, settings.room_bytes) if room >= LEAST_ROOM_BYTES else 0

    async def start(
        self,
        user: Address,
        request_id: str,
        key: DataKey,
        department_id: str | None,
        prompt: CallerPrompt,
    ) -> None:
        address = _address(user)

        async def decide(head: Head[Conversation]) -> list[ConversationEvent]:
            question = Question(
                kind="memory",
                request_id=request_id,
                conversation_id=address.key,
                message_id=request_id,
                sent_at=(now := datetime.now(UTC)),
                user_id=user.key,
                key_id=key.ids[0],
                department_id=department_id,
                level=self._settings.level.id,
                models=self._settings.models,
                has_materials=True,
                seen=Sequences(head.sequence, 0, 0),
                deadline=now + timedelta(seconds=self._config.llm.deadline_seconds),
            )
            accepted = RequestAccepted(now, question, key.seal(as_data(prompt)))
            return conversation.accept(head.state, accepted)

        await self._store.conversations.execute_on_head(address, decide)

    async def see_through(self, user: Address, request_id: str) -> Request | None:
        """The request once it has ended and is charged, or None if there is none."""
        store, workspace, wait_s, is_queued = self._store, user.workspace, 0.01, False
        while request_id in (head := await store.conversations.latest(_address(user))).state.open:
            request = head.state.open[request_id]
            if not is_queued:  # after a crash perhaps for the second time, which does no harm
                await store.jobs.start(Job.of(workspace, request.question))
                is_queued = True
            await asyncio.sleep(wait_s := min(wait_s * 2, LOOK_EVERY_S))
            if await self._is_unwanted(user, request):
                await signals.send(store.broker, Cancelled(workspace, request_id))
        while (await store.ledgers.latest(Address(workspace))).state.holds_of(request_id):
            await asyncio.sleep(LOOK_EVERY_S)
        row = await (await look_up(store, REQUESTS, head.address, request_id)).at(head)
        store.conversations.heads.drop_tail(head.address)  # or a backlog would push out the chats'
        return row.request if row else None

    async def _is_unwanted(self, user: Address, request: Request) -> bool:
        store = self._store
        if not (await store.employees.latest(user)).state.preferences.allows_memory:
            return True
        ledger = (await store.ledgers.latest(Address(user.workspace))).state
        for hold in ledger.holds_of(request.question.request_id):
            await (queue := store.jobs.queue_of("llm", hold.call.provider_id)).look()
            return queue.waiting > queue.free_slots
        return False
