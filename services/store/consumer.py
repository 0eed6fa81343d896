"""JetStream's pull consumers, and their messages in batches."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Literal

import msgspec
import nats.errors
from nats.aio.msg import Msg

from domain.errors import Unavailable
from services.store.broker import Broker
from services.store.topology import create_consumer, is_acknowledged

PULL_EXPIRES_S = 2
PULL_MAX_BYTES = 4 * 1024 * 1024
NEWS_TAKES_S = 2  # for each node of a cluster to hear of a new consumer
ASK_AGAIN_S = 0.02


@dataclass(frozen=True)
class Consumer:
    broker: Broker
    stream: str
    name: str
    create: Callable[[], Awaitable[None]]
    exclusive: bool  # this process is its only reader, and must see its messages in order
    is_acknowledged: bool = True  # or else it only follows, and has no use for headers

    async def batches(self, size: int) -> AsyncGenerator[list[Msg]]:
        """Messages as they come, with no wait to fill a batch, and an empty batch when idle.

        nats-py's own `fetch` can hold a lone message back while it waits for more.
        """
        client = self.broker.client
        arrived: list[Msg] = []
        wake = asyncio.Event()

        def take(message: Msg) -> None:
            arrived.append(message)
            wake.set()

        async def on_message(message: Msg) -> None:
            take(message)

        pull = {"batch": size, "max_bytes": PULL_MAX_BYTES, "expires": PULL_EXPIRES_S * 10**9}
        subject = f"$JS.API.CONSUMER.MSG.NEXT.{self.stream}.{self.name}"
        subscription = await client.subscribe(client.new_inbox(), cb=on_message)
        if not self.is_acknowledged:
            client.takers[subscription._id] = take
        owed = delivered = 0
        known_at = monotonic() + NEWS_TAKES_S if self.exclusive else 0
        try:
            while True:
                if owed <= 0:
                    await client.publish(subject, msgspec.json.encode(pull), subscription.subject)
                    owed = size
                if not arrived:
                    wake.clear()
                    await self._wait(wake)
                if monotonic() < known_at and len(arrived) == 1 and _is_unheard(arrived[0]):
                    arrived.clear()
                    owed = 0
                    await asyncio.sleep(ASK_AGAIN_S)
                    continue
                batch = [message for message in arrived if message.reply]
                ends = [_end_of_pull(self.stream, each) for each in arrived if not each.reply]
                is_idle = not arrived or "expired" in ends  # with no word, the pull is lost
                # A full pull is counted, for word of its end may come after the next has gone out.
                owed = 0 if is_idle or "cut" in ends else owed - len(batch)
                arrived.clear()
                delivered += len(batch)
                if self.exclusive and batch and not self._is_in_order(batch, delivered):
                    raise Unavailable(f"A delivery from {self.stream} came out of order.")
                if batch or is_idle:
                    yield batch
        finally:
            client.takers.pop(subscription._id, None)
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()
                for message in arrived:
                    if message.reply and not self.exclusive:
                        await message.nak()

    def _is_in_order(self, batch: list[Msg], delivered: int) -> bool:
        is_repeat = self.is_acknowledged and any(each.metadata.num_delivered > 1 for each in batch)
        return batch[-1].metadata.sequence.consumer == delivered and not is_repeat

    async def _wait(self, wake: asyncio.Event) -> None:
        try:
            async with asyncio.timeout(PULL_EXPIRES_S + 1):
                await wake.wait()
        except TimeoutError:  # even an expiry is announced, so see whether the consumer is there
            await self.broker.api(f"CONSUMER.INFO.{self.stream}.{self.name}")


def _is_unheard(message: Msg) -> bool:
    return not message.reply and (message.headers or {}).get("Status") == "503"


def _end_of_pull(stream: str, status: Msg) -> Literal["full", "cut", "expired"]:
    headers = status.headers or {}
    reason = headers.get("Description", "").strip()
    if headers.get("Status") == "408":
        return "expired"
    if reason == "Batch Completed":
        return "full"
    if reason in ("Message Size Exceeds MaxBytes", "Leadership Change"):
        return "cut"
    raise Unavailable(f"A pull from {stream} failed: {reason or 'no consumer'}.")


def stream_sequence(message: Msg) -> int:
    """From the subject for its acknowledgement. `Msg.metadata` costs ten times as much."""
    tokens = message.reply.split(".")
    return int(tokens[5] if len(tokens) == 9 else tokens[7])  # after a domain and an account


def shared_consumer(
    broker: Broker, stream: str, kind: str, name: str, **config: object
) -> Consumer:
    create = partial(create_consumer, broker, stream, kind, name, config)
    return Consumer(broker, stream, name, create, exclusive=False)


@asynccontextmanager
async def exclusive_consumer(
    broker: Broker, stream: str, kind: str, prefix: str = "", **config: object
) -> AsyncIterator[Consumer]:
    # Under a new name each time, so that a former reader's late acknowledgements go nowhere.
    name = f"{prefix or kind}-{secrets.token_hex(8)}"
    create = partial(create_consumer, broker, stream, kind, name, config)
    await create()
    try:
        yield Consumer(
            broker, stream, name, create, exclusive=True, is_acknowledged=is_acknowledged(kind)
        )
    finally:
        with suppress(Unavailable, nats.errors.Error):
            await broker.client.flush()
            await broker.api(f"CONSUMER.DELETE.{stream}.{name}")
