"""A request's next step with a language model: one provider call, or one round of tools."""

import asyncio
from collections.abc import Sequence
from functools import partial

from domain.base import Event
from domain.conversation.request import Request
from domain.conversation.steps import Ending
from domain.dialogue.turns import Templates
from domain.errors import Refusal
from services.calls.cancelling import Cancellations
from services.calls.orders import Order, Routes
from services.calls.path import CallPath
from services.calls.stepping import Stepper
from services.calls.voices import Voices
from services.contracts.internal import Job
from services.llm_router.chat import chat_order
from services.llm_router.completions import completion_order
from services.llm_router.context import gather_context
from services.llm_router.extractions import extraction_order
from services.llm_router.summaries import summary_step
from services.llm_router.tool_runner import ToolRunner
from services.llm_router.translations import translation_step
from services.providers.datalab import Datalab
from services.settings.config import BillingConfig
from services.store.store import Store

_STEPS = {
    "completion": completion_order,
    "memory": extraction_order,
    "summary": summary_step,
    "translation": translation_step,
}


class LlmRouter:
    def __init__(
        self,
        store: Store,
        billing: BillingConfig,
        templates: Templates,
        routes: Routes,
        datalab: Datalab | None,
    ) -> None:
        self._store = store
        self._templates = templates
        self._routes = routes
        self._can_import = datalab is not None
        self._cancellations = Cancellations(store)
        self._voices = Voices(store.broker)
        self._path = CallPath(store, billing, self._cancellations, self._voices)
        self._tools = ToolRunner(self._cancellations, datalab)
        self._stepper = Stepper(store, billing, templates, self._cancellations, self._step)

    async def run(self) -> None:
        await self._cancellations.listen()
        await self._voices.listen()
        await self._store.profiles.listen()
        jobs, handle = self._store.jobs, self._stepper.handle
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(jobs.serve_tools(handle))
            for each in self._routes.configs:
                tasks.create_task(jobs.serve_provider("llm", each.id, each.concurrency, handle))

    async def _step(self, job: Job, request: Request) -> Sequence[Event] | Ending:
        context = await gather_context(self._store, self._templates, job.workspace, request)
        if job.provider_id is None:
            return await self._tools.run(context)

        route = self._routes.to(job.provider_id, request.question.level)
        call = partial(self._path.call, job.workspace, context.work, route)
        if next_step := _STEPS.get(request.question.kind):
            step = await next_step(context, route)
            return await call(step) if isinstance(step, Order) else step
        order = await chat_order(context, route, self._can_import)
        try:
            return await call(order)
        except Refusal as refusal:
            if refusal.failure.code != "tokens_exhausted":
                raise
        # The last tokens may still buy a plain answer.
        return await call(await chat_order(context, route, self._can_import, frugal=True))
