"""Reads the inbox's partitions, and sees each event applied or rejected."""

import asyncio
import re
from collections.abc import Hashable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import compress, count
from time import monotonic

from nats.aio.msg import Msg

from domain.claims import event_key, message_key, refund_key, request_key
from domain.errors import Failure, Refusal, Unavailable
from projections.claims import ClaimFinder
from services import metrics
from services.contracts import inbound
from services.contracts.inbound import InboundEvent
from services.contracts.internal import Applied
from services.contracts.outbound import EventRejected
from services.event_router import billing, directory, forgetting, meetings, messages, requests
from services.event_router.intake import Intake, Lease, Repeat
from services.event_router.known_ids import KnownIds
from services.event_router.ordering import Ordering
from services.event_router.overtaking import Overtaking
from services.event_router.sharing import Share
from services.settings.config import Config
from services.store import inbox, outbox, signals
from services.store.broker import digest
from services.store.consumer import Consumer
from services.store.consuming import Handling, consume
from services.store.feed import last_sequences
from services.store.inbox import Delivery
from services.store.leases import with_lease
from services.store.store import Store
from services.store.topology import inbox_partitions
from services.telemetry import keep_running, log, name_in_logs, pause_after, report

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
        await asyncio.gather(last, *map(take_early, handlings, early))

    return [*own[:-1], with_the_early(own[-1])] if early else own


async def _handlings(lease: Lease, deliveries: list[Delivery]) -> list[Handling]:
    parsed = [(delivery, _parse(delivery)) for delivery in deliveries]
    await lease.known.begin_batch(
        {(delivery.workspace, key) for delivery, event in parsed for key in _claim_keys(event)}
    )
    intakes = [Intake(lease, each.workspace, each.origin, each.at) for each in deliveries]
    lanes = [
        await _lanes(intake, event) for intake, (_, event) in zip(intakes, parsed, strict=True)
    ]
    ordering = Ordering()
    return [
        ordering.in_turn(delivery.workspace, own_lanes, _see_through(intake, delivery, event))
        for intake, own_lanes, (delivery, event) in zip(intakes, lanes, parsed, strict=True)
    ]


def _parse(delivery: Delivery) -> InboundEvent | Failure:
    if not inbound.WORKSPACE_ID.fullmatch(delivery.workspace):
        expected = inbound.WORKSPACE_ID.pattern
        return Failure("invalid_event", f"Expected the subject's workspace to match {expected}.")
    try:
        return inbound.decode_event(delivery.data)
    except Refusal as refusal:
        return refusal.failure


def _claim_keys(event: InboundEvent | Failure) -> Iterator[str]:
    """The ids that applying the event will ask about."""
    if isinstance(event, Failure):
        return
    yield event_key(event.type, event.id)
    match event:
        case inbound.MessagePosted():
            for message_id in filter(None, (event.own_message_id, event.thread_id)):
                yield message_key(event.conversation_id, message_id)
        case inbound.MessageEdited() | inbound.MessageDeleted():
            yield message_key(event.conversation_id, event.message_id)
        case inbound.ReplyDelivered() | inbound.RequestCancelled() | inbound.ProposalResolved():
            yield request_key(event.request_id)
        case inbound.ChargeRefunded():
            yield refund_key(event.charge_id)


async def _lanes(intake: Intake, event: InboundEvent | Failure) -> list[Hashable]:
    match event:
        case Failure():
            return [object()]
        case inbound.MessagePosted() | inbound.MessageEdited() | inbound.MessageDeleted():
            return [event.conversation_id, (event.type, event.id)]
        case inbound.ReplyDelivered() | inbound.RequestCancelled() | inbound.ProposalResolved():
            asked = await intake.claim(request_key(event.request_id))
            if asked and asked.message:
                return [asked.message.conversation_id, (event.type, event.id)]
    return []


async def _see_through(intake: Intake, delivery: Delivery, event: InboundEvent | Failure) -> None:
    """Tries again in place: handing the event back would let later ones overtake it."""
    name_in_logs(workspace=delivery.workspace[:64], eventId=getattr(event, "id", None))
    for failures in count(1):
        try:
            applied = await _outcome(intake, event)
            if applied.error:
                await _reject(intake.store, delivery, applied.error)
            metrics.EVENTS.labels("rejected" if applied.error else "applied").inc()
            if applied.waiter:
                await signals.send(intake.store.broker, applied)
            return
        except Unavailable as error:
            report("An event is waiting", error)
            await pause_after(failures)


async def _outcome(intake: Intake, event: InboundEvent | Failure) -> Applied:
    waiter, cancels = intake.origin.waiter, isinstance(event, inbound.RequestCancelled)
    if isinstance(event, Failure):
        return Applied(waiter, error=event)
    try:
        return Applied(waiter, is_request=await _apply(intake, event), may_have_ended=cancels)
    except Repeat as repeat:
        return Applied(waiter, is_request=repeat.claim.asks or cancels, may_have_ended=True)
    except Refusal as refusal:
        return Applied(waiter, error=refusal.failure)
    except Unavailable:
        raise
    except Exception as error:
        report(f"Applying {event.type} failed", error)
        return Applied(waiter, error=Failure("internal_error", "Letopis failed on this event."))


async def _apply(intake: Intake, event: InboundEvent) -> bool:
    """Returns whether the event has a request, whose ending is still to be waited for."""
    match event:
        case inbound.MessagePosted():
            return await messages.post(intake, event)
        case inbound.MessageEdited() | inbound.MessageDeleted():
            await messages.revise(intake, event)
        case inbound.ReplyDelivered():
            await messages.deliver(intake, event)
        case inbound.RequestCancelled():
            await requests.cancel(intake, event)
            return True
        case inbound.ProposalResolved():
            await requests.resolve(intake, event)
        case inbound.UserUpdated() | inbound.PreferenceChanged():
            await directory.change_employee(intake, event)
        case inbound.DepartmentUpdated():
            await directory.change_department(intake, event)
        case inbound.MemoryCleared():
            await forgetting.clear(intake, event)
        case inbound.UserErased():
            await forgetting.erase(intake, event)
        case inbound.SettingsChanged():
            await directory.change_settings(intake, event)
        case inbound.SubscriptionChanged() | inbound.TokensPurchased():
            await billing.fund(intake, event)
        case inbound.ChargeRefunded():
            await billing.refund(intake, event)
        case inbound.MeetingChanged():
            await meetings.change(intake, event)
    return False


async def _reject(store: Store, delivery: Delivery, error: Failure) -> None:
    # A bad workspace is answered under its own name, as far as a subject can carry that.
    workspace = re.sub(r"[*>\s]", "?", delivery.workspace[:200])
    await inbox.dead_letter(
        store.broker, workspace, delivery.id, delivery.data, error, delivery.origin
    )
    log.info("An event was rejected", code=error.code)
    event_id = inbound.id_of(delivery.data)
    rejected = EventRejected(digest("rejected", delivery.id), datetime.now(UTC), event_id, error)
    await outbox.send(store.broker, workspace, rejected)
