"""Takes a request one step on for each job, and queues the job for the step after."""

import random
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial, reduce

from domain.base import Event
from domain.conversation import course
from domain.conversation import request as requests
from domain.conversation import state as conversation
from domain.conversation.request import CANCELLED, TIMEOUT, Request
from domain.conversation.steps import CallFailed, Ending
from domain.dialogue.turns import Templates
from domain.errors import Refusal
from domain.ledger.spending import HoldMustWait
from domain.retries import backoff_s
from services.calls.cancelling import Cancellations, make_extractions_give_way
from services.calls.closing import Closer
from services.calls.finding import find_open
from services.calls.settlement import Settlement
from services.contracts.internal import Job
from services.settings.config import BillingConfig
from services.store.consuming import Superseded
from services.store.store import Store

# It returns the events that it has recorded, or else an ending that needed no call.
Step = Callable[[Job, Request], Awaitable[Sequence[Event] | Ending]]


class Stepper:
    def __init__(
        self,
        store: Store,
        billing: BillingConfig,
        templates: Templates,
        cancellations: Cancellations,
        step: Step,
    ) -> None:
        self._store = store
        self._closer = Closer(store, billing, templates)
        self._settlement = Settlement(store, billing)
        self._cancellations = cancellations
        self._take = step

    async def handle(self, job: Job, redelivered: bool) -> None:
        find, jobs = partial(find_open, self._store), self._store.jobs
        job = job.again() if redelivered else job
        if redelivered and (request := await find(job)):
            await self._settlement.mend(job, request)
        request = await find(job)
        try:
            if request and request.progress == job.progress:
                recorded = await self._step(job, request)
                request = (
                    reduce(requests.evolve, recorded, request)
                    if recorded
                    else await find(job.again())
                )
            if request is None:  # others have ended it, and what is left to do needs no slot
                return await jobs.park(job.closing())
            if request.ending:
                return await self._closer.announce(job, request)
            return await self._hand_on(job, request)
        except HoldMustWait:
            if request and request.question.kind == "memory":
                return await self._closer.give_up(job, CANCELLED)
            await make_extractions_give_way(self._store, job.workspace)
            return await jobs.park(job.again(_soon(job)))
        except Refusal as refusal:
            return await self._closer.give_up(job, refusal.failure)

    async def _step(self, job: Job, request: Request) -> Sequence[Event]:
        if request.cancelled_at or self._cancellations.heard_of(job.workspace, job.request_id):
            raise Refusal.of(CANCELLED)
        if datetime.now(UTC) >= job.deadline:
            raise Refusal.of(TIMEOUT)
        if not isinstance(taken := await self._take(job, request), Ending):
            return taken
        conversations = self._store.conversations
        written = await conversations.execute(
            job.conversation, partial(conversation.end, ending=taken)
        )
        return written.events

    async def _hand_on(self, job: Job, request: Request) -> None:
        jobs = self._store.jobs
        if request.progress == job.progress:  # this handler was taken for dead
            raise Superseded
        if request.unanswered:
            return await jobs.start(job.next(request.progress, provider_id=None))
        if (attempt := course.next_attempt(request)) is None:
            raise Refusal.of(request.all(CallFailed)[-1].error)
        following = job.next(request.progress, attempt.model.provider_id)
        if attempt.not_before and attempt.not_before > datetime.now(UTC):
            return await jobs.start_later(following.again(attempt.not_before))
        return await jobs.start(following)


def _soon(job: Job) -> datetime:
    wait_s = backoff_s(job.waits + 1, random.random(), first_s=0.05, longest_s=2)
    return datetime.now(UTC) + timedelta(seconds=wait_s)
