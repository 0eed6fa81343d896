"""The one step of a transcription."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime

from domain.base import Event
from domain.conversation.request import ERASED, Request
from domain.conversation.steps import Ending, RequestCompleted
from domain.conversation.work import Work
from domain.dialogue.sizes import bounded
from domain.dialogue.turns import Prompt, Speech, Templates
from domain.errors import Refusal
from services.calls.cancelling import Cancellations
from services.calls.orders import Order, Routes
from services.calls.path import CallPath
from services.calls.stepping import Stepper
from services.calls.voices import Voices
from services.contracts.internal import Job
from services.settings.config import BillingConfig
from services.store.store import Store


class Transcriber:
    def __init__(
        self, store: Store, billing: BillingConfig, templates: Templates, routes: Routes
    ) -> None:
        self._store = store
        self._routes = routes
        self._cancellations = Cancellations(store)
        self._path = CallPath(store, billing, self._cancellations, Voices(store.broker))
        self._stepper = Stepper(store, billing, templates, self._cancellations, self._step)

    async def run(self) -> None:
        await self._cancellations.listen()
        jobs, handle = self._store.jobs, self._stepper.handle
        async with asyncio.TaskGroup() as tasks:
            for each in self._routes.configs:
                tasks.create_task(jobs.serve_provider("asr", each.id, each.concurrency, handle))

    async def _step(self, job: Job, request: Request) -> Sequence[Event] | Ending:
        question, chunk = request.question, request.question.chunk
        assert chunk
        stored = await self._store.audio.get(job.workspace, chunk.audio_id or "")
        if (key := await self._store.keyring.find(question.user_id, (question.key_id,))) is None:
            raise Refusal.of(ERASED)

        def heard(at: datetime, text: str) -> Ending:
            return RequestCompleted(at, job.request_id, None, key.seal(text), is_empty=not text)

        if chunk.audio_id is None:
            return heard(datetime.now(UTC), "")
        if stored is None:
            raise Refusal("not_found", "The chunk's audio is no longer in the object store.")
        speech = Speech(stored[1], chunk.format, chunk.duration_seconds, question.language)
        order = Order(
            "transcription",
            Prompt([], 0, 0, speech=speech),
            lambda at, _call_id, answer: [heard(at, bounded(answer).text.strip())],
        )
        route = self._routes.to(job.provider_id, question.level)
        return await self._path.call(job.workspace, Work(request, key), route, order)
