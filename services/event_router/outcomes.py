"""Sees one inbound event applied or rejected, and tells whoever waits for that."""

import re
from datetime import UTC, datetime
from itertools import count

from domain.errors import Failure, Refusal, Unavailable
from services import metrics
from services.contracts import inbound
from services.contracts.inbound import InboundEvent
from services.contracts.internal import Applied
from services.contracts.outbound import EventRejected
from services.event_router import dispatch
from services.event_router.intake import Intake, Repeat
from services.store import inbox, outbox, signals
from services.store.broker import digest
from services.store.inbox import Delivery
from services.store.store import Store
from services.telemetry import log, name_in_logs, pause_after, report


def parse(delivery: Delivery) -> InboundEvent | Failure:
    if not inbound.WORKSPACE_ID.fullmatch(delivery.workspace):
        expected = inbound.WORKSPACE_ID.pattern
        return Failure("invalid_event", f"Expected the subject's workspace to match {expected}.")
    try:
        return inbound.decode_event(delivery.data)
    except Refusal as refusal:
        return refusal.failure


async def see_through(intake: Intake, delivery: Delivery, event: InboundEvent | Failure) -> None:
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
        is_request = await dispatch.apply(intake, event)
        return Applied(waiter, is_request=is_request, may_have_ended=cancels)
    except Repeat as repeat:
        return Applied(waiter, is_request=repeat.claim.asks or cancels, may_have_ended=True)
    except Refusal as refusal:
        return Applied(waiter, error=refusal.failure)
    except Unavailable:
        raise
    except Exception as error:
        report(f"Applying {event.type} failed", error)
        return Applied(waiter, error=Failure("internal_error", "Letopis failed on this event."))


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
