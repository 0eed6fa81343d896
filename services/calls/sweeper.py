"""What time alone sets off: parked jobs wake, expired holds close, and overdue requests end."""

import asyncio
from datetime import UTC, datetime

from projections.calls import expired_calls
from projections.requests import overdue_requests
from services.calls.path import RECORDING_GRACE
from services.calls.requests import TIMEOUT, Requests
from services.contracts.internal import Job
from services.store.consumer import Later
from services.store.store import Store
from services.telemetry import keep_running

SWEEP_EVERY_S = 2
SWEEP_LIMIT = 1000


class Sweeper:
    """Every step is safe to repeat, so any number of replicas may sweep at once."""

    def __init__(self, store: Store, requests: Requests) -> None:
        self._store = store
        self._requests = requests

    async def run(self) -> None:
        jobs = self._store.jobs
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(keep_running("Parking", lambda: jobs.serve_parking(self._wake)))
            tasks.create_task(keep_running("Sweeping", self._sweep))

    async def _wake(self, job: Job) -> None:
        now = datetime.now(UTC)
        if job.not_before and job.not_before > now:
            raise Later((job.not_before - now).total_seconds())
        if now < job.deadline + RECORDING_GRACE:
            await self._store.jobs.resume(job)
        else:
            await self._requests.fail(job, TIMEOUT)
            await self._requests.settle_and_announce(job)

    async def _sweep(self) -> None:
        await asyncio.sleep(SWEEP_EVERY_S)
        database, now = self._store.database, datetime.now(UTC)
        for workspace, call in await expired_calls(database, now, SWEEP_LIMIT):
            await self._requests.settlement.recover(workspace, call)
        # As jobs, so that a crash between ending a request and saying so loses nothing.
        overdue = await overdue_requests(database, now - RECORDING_GRACE, SWEEP_LIMIT)
        for workspace, question in overdue:
            await self._store.jobs.park_overdue(Job.of(workspace, question))
