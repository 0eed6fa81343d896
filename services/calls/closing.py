"""Gives a request up, and follows up any request's ending."""

from datetime import UTC, datetime
from functools import reduce

from msgspec.structs import replace

from domain.conversation import request as requests
from domain.conversation import state as conversation
from domain.conversation.events import ConversationEvent
from domain.conversation.replies import giving_up
from domain.conversation.request import ERASED, Request
from domain.conversation.steps import CallAnswered, RequestFailed
from domain.conversation.work import Work
from domain.dialogue.turns import Templates, phrase
from domain.errors import Failure
from services import metrics
from services.calls.endings import send_ending
from services.calls.finding import find_open_or_ended
from services.calls.settlement import Settlement
from services.contracts.internal import Ended, Job
from services.settings.config import BillingConfig
from services.store import signals
from services.store.store import Store
from services.telemetry import log


class Closer:
    def __init__(self, store: Store, billing: BillingConfig, templates: Templates) -> None:
        self._settlement = Settlement(store, billing)
        self._store = store
        self._templates = templates

    async def give_up(self, job: Job, error: Failure) -> None:
        """Ends a request unless it has ended, and follows that up."""
        request = await find_open_or_ended(self._store, job)
        if not request.ending:
            question = request.question
            key = await self._store.keyring.find(question.user_id, (question.key_id,))
            no_words = phrase(self._templates, "no_words", question.language)

            def decide(state: conversation.Conversation) -> list[ConversationEvent]:
                nonlocal request
                request, now = state.open.get(job.request_id, request), datetime.now(UTC)
                if key is None:
                    return conversation.end(state, RequestFailed(now, job.request_id, ERASED))
                return conversation.end(state, giving_up(Work(request, key), now, error, no_words))

            written = await self._store.conversations.execute(job.conversation, decide)
            ended = reduce(requests.evolve, written.events, request)
            request = ended if ended.ending else await find_open_or_ended(self._store, job)
        # It may have ended in hands that did not live to follow it up.
        await self._settlement.recover_request(job.workspace, job.request_id)
        await self.announce(job, request)

    async def announce(self, job: Job, request: Request) -> None:
        """Sends the ending out, and starts the questions that waited for it. Safe to repeat."""
        assert request.ending
        store, question, ending = self._store, request.question, request.ending
        ended = Ended(job.workspace, replace(request, steps=tuple(request.all(CallAnswered))))
        metrics.REQUESTS.labels(question.kind, request.status).inc()
        cause = {"code": ending.error.code} if isinstance(ending, RequestFailed) else {}
        log.info("A request has ended", kind=question.kind, status=request.status, **cause)
        if question.kind == "memory":
            return None  # the memory-worker is watching
        if isinstance(ending, RequestFailed) and ending.error.code == "tokens_exhausted":
            await self._settlement.note_refusal(job.workspace, ending.request_id, ending.at)
        if question.kind in ("completion", "translation"):  # whose caller is waiting
            if not store.conversations.cached(job.conversation).state.open:
                store.conversations.heads.drop_tail(job.conversation)  # no later prompt reads it
            return await signals.send(store.broker, ended)
        await send_ending(store, self._templates, job.workspace, question, ending)
        await signals.send(store.broker, ended)

        head = await store.conversations.at_least(job.conversation, job.accepted_after + 1)
        for waiting in conversation.next_after(head.state, question):
            await store.jobs.start(Job.of(job.workspace, waiting))
        return None
