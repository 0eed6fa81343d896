"""The work queues: each provider's, the tools', and the parking, where a job takes no slot."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import msgspec
from nats.aio.msg import Msg

from domain.conversation.events import Question
from domain.errors import Refusal, Unavailable
from services.contracts.internal import Job, Lined, RegistryName
from services.store import signals
from services.store.broker import Broker, digest
from services.store.consumer import Consumer, shared_consumer, stream_sequence
from services.store.consuming import RETRY_DELAY_S, consume_each
from services.store.lines import TRUSTED_S, Queue
from services.store.strays import REPEAT, gather_strays, queue_again
from services.telemetry import keep_running, name_in_logs, report

PARKING = "work.parked"
TOOLS = "work.tools"
PULL_SIZE = 256

# It is also told whether an earlier handler had the job, and may have died.
Handler = Callable[[Job, bool], Awaitable[None]]

_JOB = msgspec.json.Decoder(Job)


def _once(purpose: str, job: Job) -> str:
    # Saves work alone: a job that comes twice all the same does no harm.
    return digest(purpose, job.workspace, job.conversation_id, job.request_id, str(job.progress))


class Jobs:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._queues: dict[tuple[RegistryName, str], Queue] = {}

    def queue_of(self, registry: RegistryName, provider_id: str) -> Queue:
        if (key := (registry, provider_id)) not in self._queues:
            self._queues[key] = Queue(self._broker, *key)
        return self._queues[key]

    async def require_room(self, workspace: str, question: Question, backlog: int) -> None:
        queue = self.queue_of("asr" if question.chunk else "llm", question.models[0].provider_id)
        await queue.look(TRUSTED_S)
        if queue.lines.get(workspace, 0) >= backlog:
            raise Refusal("too_many_requests", f"{backlog} requests of the workspace are waiting.")

    async def start(self, job: Job) -> None:
        await self._queue(job, _once("start", job))

    async def resume(self, job: Job) -> None:
        await self._queue(job, None)

    async def park(self, job: Job) -> None:
        await self._publish(PARKING, job, None)

    async def start_later(self, job: Job) -> None:
        await self._publish(PARKING, job, _once("start", job))

    async def park_overdue(self, job: Job) -> None:
        await self._publish(PARKING, job, _once("overdue", job))

    async def _queue(self, job: Job, id: str | None) -> None:
        if job.provider_id is None:
            return await self._publish(TOOLS, job, id)
        return await self.queue_of(job.registry, job.provider_id).add(job, id)

    async def _publish(self, subject: str, job: Job, id: str | None) -> None:
        headers = {"Nats-Msg-Id": id} if id else None
        await self._broker.publish(subject, msgspec.json.encode(job), headers)

    async def serve_provider(
        self, registry: RegistryName, provider_id: str, concurrency: int, handle: Handler
    ) -> None:
        queue, news = self.queue_of(registry, provider_id), asyncio.Event()
        consumer = shared_consumer(
            self._broker,
            "WORK",
            "provider",
            queue.consumer,
            description=provider_id,
            filter_subject=queue.subject,
            max_ack_pending=concurrency,
        )

        async def hear(lined: Lined) -> None:
            if lined.queue == queue.subject:
                news.set()

        await signals.listen(self._broker, Lined, hear)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_serve(consumer, queue.subject, handle))
            tasks.create_task(keep_running(f"Feeding {provider_id}", partial(queue.feed, news)))

    async def serve_tools(self, handle: Handler) -> None:
        consumer = shared_consumer(self._broker, "WORK", "tools", "tools", filter_subject=TOOLS)
        await _serve(consumer, TOOLS, handle)

    async def serve_parking(self, handle: Callable[[Job], Awaitable[None]]) -> None:
        consumer = shared_consumer(
            self._broker, "WORK", "parking", "parking", filter_subject=PARKING
        )
        await _serve(consumer, PARKING, lambda job, _: handle(job))


async def _serve(consumer: Consumer, subject: str, handle: Handler) -> None:
    in_hand: set[int] = set()

    async def on_message(message: Msg) -> None:
        job = _JOB.decode(message.data)
        name_in_logs(workspace=job.workspace, requestId=job.request_id)
        is_repeat = message.metadata.num_delivered > 1 or REPEAT in (message.headers or {})
        in_hand.add(sequence := stream_sequence(message))
        try:
            await handle(job, is_repeat)
        except Unavailable as error:
            report("A job failed, and is queued again", error)
            await _keep_trying(
                partial(queue_again, consumer.broker, subject, message.data, sequence)
            )
        finally:
            in_hand.discard(sequence)

    async with asyncio.TaskGroup() as tasks:
        if consumer.broker.client.is_clustered:
            tasks.create_task(gather_strays(consumer, subject, in_hand, _is_put_off))
        await consume_each(consumer, on_message, PULL_SIZE)


def _is_put_off(data: bytes) -> bool:
    """Then it waits with the server, and is rightly in nobody's hands."""
    not_before = _JOB.decode(data).not_before
    return not_before is not None and not_before > datetime.now(UTC)


async def _keep_trying(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(RETRY_DELAY_S)
        with suppress(Unavailable):
            return await step()
