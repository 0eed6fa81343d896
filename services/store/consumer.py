"""The one consumer loop: pull, handle, and acknowledge last."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import nats.errors
from nats.aio.msg import Msg

from domain.errors import Unavailable
from services.store.broker import Broker
from services.store.topology import create_consumer
from services.telemetry import keep_running, report

PULL_EXPIRES_S = 2
PULL_MAX_BYTES = 4 * 1024 * 1024
HEARTBEAT_S = 1
RETRY_DELAY_S = 1
SHUTDOWN_GRACE_S = 10
_USUAL_ENDS_OF_A_PULL = ("Batch Completed", "Message Size Exceeds MaxBytes", "Leadership Change")

Handling = Coroutine[Any, Any, None]


class Later(Exception):
    """Raised by a handler to get its message again after a delay."""

    def __init__(self, delay_s: float) -> None:
        self.delay_s = delay_s


@dataclass(frozen=True)
class Consumer:
    broker: Broker
    stream: str
    name: str
    create: Callable[[], Awaitable[None]]
    exclusive: bool  # this process is its only reader, and must see its messages in order

    async def batches(self, size: int) -> AsyncGenerator[list[Msg]]:
        """Messages as they come, with no wait to fill a batch, and an empty batch when idle.

        nats-py's own `fetch` can hold a lone message back while it waits for more.
        """
        client = self.broker.client
        arrived: list[Msg] = []
        wake = asyncio.Event()

        async def on_message(message: Msg) -> None:
            arrived.append(message)
            wake.set()

        pull = {"batch": size, "max_bytes": PULL_MAX_BYTES, "expires": PULL_EXPIRES_S * 10**9}
        subject = f"$JS.API.CONSUMER.MSG.NEXT.{self.stream}.{self.name}"
        subscription = await client.subscribe(client.new_inbox(), cb=on_message)
        owed = delivered = 0
        try:
            while True:
                if owed <= 0:
                    await client.publish(subject, msgspec.json.encode(pull), subscription.subject)
                    owed = size
                if not arrived:
                    wake.clear()
                    await self._wait(wake)
                batch = [message for message in arrived if message.reply]
                owed -= len(batch)
                if not arrived or len(batch) < len(arrived):  # the pull is lost, or has ended
                    self._check_statuses(message for message in arrived if not message.reply)
                    owed = 0
                arrived.clear()
                for message in batch if self.exclusive else ():
                    delivered += 1
                    metadata = message.metadata
                    if metadata.sequence.consumer != delivered or metadata.num_delivered > 1:
                        raise Unavailable(f"A delivery from {self.stream} came out of order.")
                yield batch
        finally:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()
                for message in arrived:
                    if message.reply and not self.exclusive:
                        await message.nak()

    async def _wait(self, wake: asyncio.Event) -> None:
        try:
            async with asyncio.timeout(PULL_EXPIRES_S + 1):
                await wake.wait()
        except TimeoutError:  # even an expiry is announced, so see whether the consumer is there
            await self.broker.api(f"CONSUMER.INFO.{self.stream}.{self.name}")

    def _check_statuses(self, statuses: Iterable[Msg]) -> None:
        for status in statuses:
            headers = status.headers or {}
            reason = headers.get("Description", "").strip()
            if headers.get("Status") != "408" and reason not in _USUAL_ENDS_OF_A_PULL:
                raise Unavailable(f"A pull from {self.stream} failed: {reason or 'no consumer'}.")

    async def run(
        self,
        start: Callable[[list[Msg]], Awaitable[list[Handling]]],
        size: int,
    ) -> None:
        """`start` gives a handling for each message of a batch, and they run side by side.

        An exclusive consumer finishes one batch before it starts the next.
        On cancellation the handlings get a grace period, then their messages are handed back.
        """
        unacknowledged: dict[int, Msg] = {}  # by stream sequence
        tasks: set[asyncio.Task[None]] = set()
        heartbeat = asyncio.create_task(_keep_alive(unacknowledged))

        async def finish(message: Msg, handling: Handling) -> None:
            delay_s = None
            try:
                await handling
            except Later as later:
                delay_s = later.delay_s
            except Exception as error:
                report(f"A message from {self.stream} failed, and will come again", error)
                delay_s = RETRY_DELAY_S
            del unacknowledged[_sequence(message)]
            with suppress(nats.errors.Error):  # without an answer it comes again by itself
                await (message.ack() if delay_s is None else message.nak(delay_s))

        async def pull() -> None:
            async with aclosing(self.batches(size)) as batches:
                async for delivered in batches:
                    if self.exclusive and tasks:
                        await asyncio.wait(tasks)
                    # A server that has restarted may send again what we still have in hand.
                    new = {_sequence(m): m for m in delivered if _sequence(m) not in unacknowledged}
                    unacknowledged.update(new)
                    batch = list(new.values())
                    for message, handling in zip(batch, await start(batch), strict=True):
                        task = asyncio.create_task(finish(message, handling))
                        tasks.add(task)
                        task.add_done_callback(tasks.discard)

        async def create_and_pull() -> None:
            await self.create()
            await pull()

        try:
            if self.exclusive:
                await pull()
            else:  # a pull that fails must not cut short the calls that are running
                await keep_running(f"Pulling from {self.stream}", create_and_pull)
        finally:
            await _wind_down(tasks)
            heartbeat.cancel()
            with suppress(nats.errors.Error):
                for message in unacknowledged.values():
                    await message.nak()

    async def run_each(self, handle: Callable[[Msg], Handling], size: int) -> None:
        async def start(batch: list[Msg]) -> list[Handling]:
            return [handle(message) for message in batch]

        await self.run(start, size)


async def _keep_alive(unacknowledged: dict[int, Msg]) -> None:
    earlier: dict[int, Msg] = {}
    while True:
        await asyncio.sleep(HEARTBEAT_S)
        with suppress(nats.errors.Error):
            for key in earlier.keys() & unacknowledged.keys():
                await earlier[key].in_progress()
        earlier = dict(unacknowledged)


async def _wind_down(tasks: set[asyncio.Task[None]]) -> None:
    if tasks:
        await asyncio.wait(tasks, timeout=SHUTDOWN_GRACE_S)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _sequence(message: Msg) -> int:
    return message.metadata.sequence.stream


def shared_consumer(
    broker: Broker, stream: str, kind: str, name: str, **config: object
) -> Consumer:
    create = partial(create_consumer, broker, stream, kind, name, config)
    return Consumer(broker, stream, name, create, exclusive=False)


@asynccontextmanager
async def exclusive_consumer(
    broker: Broker, stream: str, kind: str, **config: object
) -> AsyncIterator[Consumer]:
    # Under a new name each time, so that a former reader's late acknowledgements go nowhere.
    name = f"{kind}-{secrets.token_hex(8)}"
    create = partial(create_consumer, broker, stream, kind, name, config)
    await create()
    try:
        yield Consumer(broker, stream, name, create, exclusive=True)
    finally:
        with suppress(Unavailable, nats.errors.Error):
            await broker.client.flush()
            await broker.api(f"CONSUMER.DELETE.{stream}.{name}")
