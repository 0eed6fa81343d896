"""Jobs that a cluster will never redeliver.

When leaders change, nats-server 2.10 can forget that a message is unacknowledged. It stays in the
stream, though. So a job that was delivered long ago, and that no handler has, is queued anew.
"""

import asyncio
from collections.abc import Callable, Container
from contextlib import suppress

import nats.errors
from nats.aio.msg import Msg

from domain.errors import Unavailable
from services.store.broker import Broker, StoredMessage
from services.store.consumer import Consumer
from services.telemetry import log

REPEAT = "Letopis-Repeat"
LOOK_EVERY_S = 12
# Together longer than `ack_wait`, so that a job which the server does redeliver is found in hand.
QUESTIONS, ANSWER_WITHIN_S = 5, 3
MOST_AT_ONCE = 1000


async def queue_again(broker: Broker, subject: str, data: bytes, sequence: int) -> None:
    """As a new message, which comes once however many replicas do this."""
    await broker.publish(subject, data, {"Nats-Msg-Id": f"repeat-{sequence}", REPEAT: "true"})


async def gather_strays(
    consumer: Consumer, subject: str, in_hand: Container[int], is_put_off: Callable[[bytes], bool]
) -> None:
    """`in_hand` has the sequences of the jobs that this process is handling."""
    broker, holders = consumer.broker, f"holder.{consumer.name}"

    async def answer(question: Msg) -> None:
        if int(question.data) in in_hand:
            await question.respond(b"")

    async def see_to(job: StoredMessage) -> None:
        if job.seq in in_hand or is_put_off(job.data):
            return
        for _ in range(QUESTIONS):
            with suppress(nats.errors.TimeoutError):
                await broker.client.ask(holders, b"%d" % job.seq, ANSWER_WITHIN_S)
                return
        if await broker.get(consumer.stream, job.seq):  # or else it has ended meanwhile
            log.warning("A job was in nobody's hands, and is queued again")
            await queue_again(broker, subject, job.data, job.seq)
            await broker.delete(consumer.stream, job.seq)

    async def look() -> None:
        info = await broker.api(f"CONSUMER.INFO.{consumer.stream}.{consumer.name}")
        await asyncio.sleep(LOOK_EVERY_S)
        jobs = await _oldest(consumer, subject, through=info["delivered"]["stream_seq"])
        await asyncio.gather(*map(see_to, jobs))

    await broker.client.subscribe(holders, cb=answer)
    while True:
        with suppress(Unavailable, nats.errors.Error):  # the pulls meet it too, and report it
            await look()
        await asyncio.sleep(1)


async def _oldest(consumer: Consumer, subject: str, through: int) -> list[StoredMessage]:
    found: list[StoredMessage] = []
    while len(found) < MOST_AT_ONCE:
        job = await consumer.broker.next(consumer.stream, subject, found[-1].seq if found else 0)
        if job is None or job.seq > through:
            break
        found.append(job)
    return found
