"""The work queues: each provider's, the tools', and the parking, where a job takes no slot."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

import msgspec
from nats.aio.msg import Msg

from services.contracts.internal import Job, RegistryName
from services.store.broker import Broker, JetStreamError, digest
from services.store.consumer import Consumer, shared_consumer
from services.store.consuming import consume_each

PARKING = "work.parked"
TOOLS = "work.tools"
PULL_SIZE = 256

# It is also told whether an earlier handler had the job, and may have died.
Handler = Callable[[Job, bool], Awaitable[None]]

_JOB = msgspec.json.Decoder(Job)


def _queue(registry: RegistryName, provider_id: str | None) -> str:
    return TOOLS if provider_id is None else f"work.{registry}.{digest(provider_id)}"


def _consumer(registry: RegistryName, provider_id: str) -> str:
    return f"{registry}-{digest(provider_id)}"


def _once(purpose: str, job: Job) -> dict[str, str]:
    # Saves work alone: a job that comes twice all the same does no harm.
    step = job.workspace, job.conversation_id, job.request_id, str(job.progress)
    return {"Nats-Msg-Id": digest(purpose, *step)}


class Queue(NamedTuple):
    waiting: int
    free_slots: int


class Jobs:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def start(self, job: Job) -> None:
        await self._publish(_queue(job.registry, job.provider_id), job, _once("start", job))

    async def resume(self, job: Job) -> None:
        await self._publish(_queue(job.registry, job.provider_id), job)

    async def park(self, job: Job) -> None:
        await self._publish(PARKING, job)

    async def start_later(self, job: Job) -> None:
        await self._publish(PARKING, job, _once("start", job))

    async def park_overdue(self, job: Job) -> None:
        await self._publish(PARKING, job, _once("overdue", job))

    async def _publish(self, subject: str, job: Job, headers: dict[str, str] | None = None) -> None:
        await self._broker.publish(subject, msgspec.json.encode(job), headers)

    async def queue_of(self, provider_id: str) -> Queue:
        try:
            info = await self._broker.api(f"CONSUMER.INFO.WORK.{_consumer('llm', provider_id)}")
        except JetStreamError:  # no llm-router has served it yet
            return Queue(0, 0)
        return Queue(
            info["num_pending"], info["config"]["max_ack_pending"] - info["num_ack_pending"]
        )

    async def serve_provider(
        self, registry: RegistryName, provider_id: str, concurrency: int, handle: Handler
    ) -> None:
        consumer = shared_consumer(
            self._broker,
            "WORK",
            "provider",
            _consumer(registry, provider_id),
            description=provider_id,
            filter_subject=_queue(registry, provider_id),
            max_ack_pending=concurrency,
        )
        await _serve(consumer, handle)

    async def serve_tools(self, handle: Handler) -> None:
        consumer = shared_consumer(self._broker, "WORK", "tools", "tools", filter_subject=TOOLS)
        await _serve(consumer, handle)

    async def serve_parking(self, handle: Callable[[Job], Awaitable[None]]) -> None:
        consumer = shared_consumer(
            self._broker, "WORK", "parking", "parking", filter_subject=PARKING
        )
        await _serve(consumer, lambda job, _: handle(job))


async def _serve(consumer: Consumer, handle: Handler) -> None:
    async def on_message(message: Msg) -> None:
        await handle(_JOB.decode(message.data), message.metadata.num_delivered > 1)

    await consume_each(consumer, on_message, PULL_SIZE)
