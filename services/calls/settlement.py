"""Closes holds: with a charge where an answer was recorded, and with a release where none was."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from domain.base import Address
from domain.conversation import state as conversation
from domain.conversation.request import Request
from domain.conversation.steps import CallAnswered, CallFailed, Outcome
from domain.errors import Refusal, Unavailable
from domain.ledger import alerts, plans, spending
from domain.ledger.events import AlertRaised, Call, Charged, LedgerEvent
from domain.ledger.state import Ledger
from services import metrics
from services.calls.alerts import send_alerts
from services.contracts.internal import Job
from services.settings.config import BillingConfig
from services.store.heads import Head
from services.store.store import Store


class Settlement:
    def __init__(self, store: Store, billing: BillingConfig) -> None:
        self._store = store
        self._billing = billing

    async def close(self, workspace: str, call: Call, recorded: Outcome | None) -> None:
        def decide(ledger: Ledger) -> Sequence[LedgerEvent]:
            moment = self._billing.moment()
            match recorded:
                case CallAnswered():
                    usage, client_id = recorded.usage, recorded.client_id
                    return spending.charge(ledger, moment, call.id, usage, client_id)
                case CallFailed():
                    return spending.release(ledger, moment, call.id, "call_failed")
            return spending.release(ledger, moment, call.id, "call_abandoned")

        await self._write(workspace, decide)

    async def require_tokens(self, workspace: str, request_id: str, least: int) -> None:
        """Refuses at once what could not be paid for. Only a hold promises that it can be."""
        ledger = (await self._store.ledgers.latest(Address(workspace))).state
        moment = self._billing.moment()
        try:
            spending.require_tokens(plans.bring_to(ledger, moment)[0], least)
        except Refusal:
            await self.note_refusal(workspace, request_id, moment.now)
            raise

    async def note_refusal(self, workspace: str, request_id: str, at: datetime) -> None:
        refusal = self._billing.moment(), request_id, at
        await self._write(workspace, lambda ledger: alerts.note_refusal(ledger, *refusal))

    async def sweep(self, workspace: str, ledger: Ledger, now: datetime) -> None:
        await send_alerts(self._store, self._billing, workspace, ledger)
        for hold in ledger.holds.values():
            if hold.call.expires_at < now:
                await self.recover(workspace, hold.call)

    async def _write(
        self, workspace: str, decide: Callable[[Ledger], Sequence[LedgerEvent]]
    ) -> None:
        written = await self._store.ledgers.execute(Address(workspace), decide)
        for entry in written.events:
            if isinstance(entry, Charged):
                _count(entry)
        if any(isinstance(entry, AlertRaised) for entry in written.events):
            await send_alerts(self._store, self._billing, workspace, written.head.state)

    async def recover(self, workspace: str, call: Call) -> None:
        """For a call whose maker is taken for dead. The mark comes first, so that no answer can
        be recorded after we have looked for one."""
        marked = await self._store.conversations.execute(
            Address(workspace, call.conversation_id),
            lambda state: conversation.abandon(state, datetime.now(UTC), call.request_id, call.id),
        )
        await self.close_as_recorded(workspace, call, marked.head)

    async def close_as_recorded(
        self, workspace: str, call: Call, head: Head[conversation.Conversation]
    ) -> None:
        """By what the log holds up to `head`, after which no outcome of the call can come."""
        if head.sequence < call.log_sequence:  # read from a leader that has been replaced
            raise Unavailable("The log was read as it stood before the call.")
        async for commit in self._store.conversations.commits_after(head, call.log_sequence):
            for each in commit.events:
                if isinstance(each.event, Outcome) and each.event.call_id == call.id:
                    return await self.close(workspace, call, each.event)
        return await self.close(workspace, call, None)

    async def recover_request(self, workspace: str, request_id: str) -> None:
        for call in await self.open_calls(workspace, request_id):
            await self.recover(workspace, call)

    async def mend(self, job: Job, request: Request) -> None:
        """After a job's handler has died. A call of a later step is in other hands, and runs on."""
        for call in await self.open_calls(job.workspace, job.request_id):
            if request.outcome_of(call.id) or request.progress == job.progress:
                await self.recover(job.workspace, call)

    async def open_calls(self, workspace: str, request_id: str) -> list[Call]:
        ledger = await self._store.ledgers.latest(Address(workspace))
        return [hold.call for hold in ledger.state.holds_of(request_id)]


def _count(charged: Charged) -> None:
    for kind, tokens in (
        ("prompt", charged.prompt_tokens),
        ("completion", charged.completion_tokens),
        ("billed", charged.billed_tokens),
    ):
        metrics.TOKENS.labels(charged.provider_id, charged.reason, charged.level, kind).inc(tokens)
