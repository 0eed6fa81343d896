"""What time alone sets off: parked jobs wake, expired holds close, and unattended requests end."""

import asyncio
from datetime import UTC, datetime
from time import monotonic

from domain.base import Address
from domain.conversation.request import CANCELLED, TIMEOUT
from domain.dialogue.turns import Templates
from projections.requests import overdue_requests
from projections.windows import overdue_ledgers
from services.calls.closing import Closer
from services.calls.finding import find_open
from services.calls.path import RECORDING_GRACE
from services.calls.settlement import Settlement
from services.contracts.internal import Cancelled, Job
from services.settings.config import BillingConfig
from services.store import signals
from services.store.consuming import Later
from services.store.store import Store
from services.telemetry import keep_running

SWEEP_EVERY_S = 2
SWEEP_LIMIT = 1000
CANCEL_AGAIN_S = 0.5


class Sweeper:
    """Every step is safe to repeat, so any number of replicas may sweep at once."""

    def __init__(self, store: Store, billing: BillingConfig, templates: Templates) -> None:
        self._store = store
        self._closer = Closer(store, billing, templates)
        self._settlement = Settlement(store, billing)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._store.jobs.serve_parking(self._wake))
            tasks.create_task(keep_running("Sweeping", self._sweep))

    async def _wake(self, job: Job) -> None:
        now = datetime.now(UTC)
        if job.not_before and job.not_before > now:
            raise Later((job.not_before - now).total_seconds())
        if now >= job.deadline + RECORDING_GRACE:
            await self._closer.give_up(job, TIMEOUT)
        elif not job.closes:
            await self._store.jobs.resume(job)
        elif await self._is_in_a_call(job):
            # The call's maker is to record what it produced, and may have missed the signal.
            await signals.send(self._store.broker, Cancelled(job.workspace, job.request_id))
            raise Later(CANCEL_AGAIN_S)
        else:
            await self._closer.give_up(job, CANCELLED)

    async def _is_in_a_call(self, job: Job) -> bool:
        calls = await self._settlement.open_calls(job.workspace, job.request_id)
        return bool(calls and await find_open(self._store, job))

    async def _sweep(self) -> None:
        """The projections only suggest: while they catch up, much that has ended looks open."""
        await asyncio.sleep(SWEEP_EVERY_S)
        store, now, began = self._store, datetime.now(UTC), monotonic()
        for workspace in await overdue_ledgers(store.database, now, SWEEP_LIMIT):
            ledger = await store.ledgers.since(Address(workspace), began)
            await self._settlement.sweep(workspace, ledger.state, now)
        overdue = await overdue_requests(store.database, now - RECORDING_GRACE, SWEEP_LIMIT)
        for job in (Job.of(workspace, question) for workspace, question in overdue):
            conversation = await store.conversations.since(job.conversation, began)
            if job.request_id in conversation.state.open:
                # As a job, so that a crash between ending it and saying so loses nothing.
                await store.jobs.park_overdue(job)
