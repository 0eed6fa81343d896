"""Hold, call, record, charge."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from domain.base import Address, Event
from domain.conversation import course
from domain.conversation import state as conversation
from domain.conversation.request import Request
from domain.conversation.work import Work
from domain.errors import Refusal
from domain.ledger import spending
from domain.ledger.events import Call, HoldOpened, LedgerEvent
from domain.ledger.state import Ledger
from services import metrics
from services.calls.cancelling import Cancellations
from services.calls.hearing import hear
from services.calls.orders import Order, Route
from services.calls.settlement import Settlement
from services.calls.verdict import judge
from services.calls.voices import Voices
from services.settings.config import BillingConfig
from services.store.store import Store
from services.telemetry import log

RECORDING_GRACE = timedelta(seconds=10)


class CallPath:
    def __init__(
        self, store: Store, billing: BillingConfig, cancellations: Cancellations, voices: Voices
    ) -> None:
        self._store = store
        self._billing = billing
        self._cancellations = cancellations
        self._voices = voices
        self._settlement = Settlement(store, billing)

    async def call(self, workspace: str, work: Work, route: Route, order: Order) -> Sequence[Event]:
        """Makes one attempt, and returns the events that it recorded on the request.

        There are none if it was taken for dead meanwhile.
        """
        request = work.request
        if not course.may_replace_lost_call(request, is_irrevocable=order.is_irrevocable):
            raise Refusal("unavailable", "The process that was making the call has stopped.")
        hold = await self._hold(workspace, request, route, order)
        order = order._replace(
            prompt=replace(order.prompt, max_output_tokens=hold.max_output_tokens)
        )
        ends_at = hold.call.expires_at - RECORDING_GRACE
        with (
            self._cancellations.timer(workspace, request.question, ends_at) as timer,
            self._voices.of(workspace, work) as voice,
            metrics.CALL_SECONDS.labels(route.config.id, order.reason).time(),
        ):
            draft, error = await hear(route, order, timer, voice, work.unfinished)
        if error and not timer.is_cancelled:
            metrics.CALL_ERRORS.labels(route.config.id, order.reason, error.fault).inc()
            log.warning("A call failed", provider=route.config.id, reason=str(error))
        outcome, sequel = judge(
            request, route, order, hold.call, draft, error, is_cancelled=timer.is_cancelled
        )
        recorded = await self._store.conversations.execute(
            Address(workspace, request.question.conversation_id),
            lambda state: conversation.record_call(state, request.progress, outcome, sequel),
        )
        if recorded.events:
            await self._settlement.close(workspace, hold.call, outcome)
        else:
            await self._settlement.close_as_recorded(workspace, hold.call, recorded.head)
        return recorded.events

    async def _hold(
        self, workspace: str, request: Request, route: Route, order: Order
    ) -> HoldOpened:
        question, now = request.question, datetime.now(UTC)
        ends_at = min(now + timedelta(seconds=route.config.timeout_seconds), question.deadline)
        head = self._store.conversations.cached(Address(workspace, question.conversation_id))
        call = Call(
            id=secrets.token_hex(12),
            request_id=question.request_id,
            user_id=question.user_id,
            department_id=question.department_id,
            reason=order.reason,
            provider_id=route.config.id,
            model=route.served.model,
            level=route.level.id,
            token_multiplier=route.level.token_multiplier,
            conversation_id=question.conversation_id,
            # At least the acceptance, which follows what the question had seen.
            log_sequence=max(question.seen.conversation + 1, head.sequence),
            expires_at=ends_at + RECORDING_GRACE,
            duration_seconds=question.chunk.duration_seconds if question.chunk else None,
        )
        size = order.prompt.tokens, order.prompt.max_output_tokens

        def decide(ledger: Ledger) -> list[LedgerEvent]:
            moment = self._billing.moment()
            return spending.hold(ledger, moment, call, *size, moment.now < request.half_time)

        written = await self._store.ledgers.execute(Address(workspace), decide)
        return written.head.state.holds[call.id]
