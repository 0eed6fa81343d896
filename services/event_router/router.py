"""Reads the inbox's partitions, and starts each event of a batch in its turn."""

import asyncio
from functools import partial
from itertools import compress
from time import monotonic

from nats.aio.msg import Msg

from projections.claims import ClaimFinder
from services.event_router.dispatch import claim_keys, lanes_of
from services.event_router.intake import Intake, Lease
from services.event_router.known_ids import KnownIds
from services.event_router.ordering import Ordering
from services.event_router.outcomes import parse, see_through
from services.event_router.overtaking import Overtaking
from services.event_router.sharing import Share
from services.settings.config import Config
from services.store import inbox
from services.store.consumer import Consumer
from services.store.consuming import Handling, consume
from services.store.feed import last_sequences
from services.store.inbox import Delivery
from services.store.leases import with_lease
from services.store.store import Store
from services.store.topology import inbox_partitions
from services.telemetry import keep_running

BATCH_SIZE = 128


async def run_event_router(store: Store, config: Config) -> None:
    async def read(partition: int, consumer: Consumer) -> None:
        known = KnownIds(finder, await last_sequences(store.broker))
        lease = Lease(store, config, config.llm.levels(), known, monotonic())
        start = partial(_start, lease, Overtaking(store.broker, partition))
        await consume(consumer, start, BATCH_SIZE)

    finder, share = ClaimFinder(store.database), Share(store.broker, store.database.positions)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(share.run())
        for partition in range(inbox_partitions()):
            subject, reading = f"inbox.{partition}.*", partial(read, partition)
            take_lease = partial(with_lease, store.broker, "INBOX", "inbox", subject, reading)
            in_turn = partial(share.in_turn, partition, take_lease)
            tasks.create_task(keep_running(f"Reading partition {partition}", in_turn))


async def _start(lease: Lease, overtaking: Overtaking, batch: list[Msg]) -> list[Handling]:
    if not batch:
        return []
    deliveries = [inbox.delivery_of(message) for message in batch]
    is_new = [not overtaking.was_taken(each) for each in deliveries]
    has_backlog = batch[-1].metadata.num_pending > BATCH_SIZE
    early = await overtaking.beside(deliveries) if has_backlog else []
    handlings = iter(await _handlings(lease, [*compress(deliveries, is_new), *early]))
    own = [next(handlings) if new else asyncio.sleep(0) for new in is_new]

    async def take_early(handling: Handling, delivery: Delivery) -> None:
        await handling
        await overtaking.acknowledge(delivery)

    async def with_the_early(last: Handling) -> None:
        await asyncio.gather(last, *map(take_early, handlings, early, strict=True))

    return [*own[:-1], with_the_early(own[-1])] if early else own


async def _handlings(lease: Lease, deliveries: list[Delivery]) -> list[Handling]:
    parsed = [(delivery, parse(delivery)) for delivery in deliveries]
    await lease.known.begin_batch(
        {(delivery.workspace, key) for delivery, event in parsed for key in claim_keys(event)}
    )
    intakes = [Intake(lease, each.workspace, each.origin, each.at) for each in deliveries]
    lanes = [
        await lanes_of(intake, event) for intake, (_, event) in zip(intakes, parsed, strict=True)
    ]
    ordering = Ordering()
    return [
        ordering.in_turn(delivery.workspace, own_lanes, see_through(intake, delivery, event))
        for intake, own_lanes, (delivery, event) in zip(intakes, lanes, parsed, strict=True)
    ]
