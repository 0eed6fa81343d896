"""For each type of inbound event: its handler, the ids that it asks about, and its lanes."""

from collections.abc import Hashable, Iterator
from typing import assert_never

from domain.claims import event_key, message_key, refund_key, request_key
from domain.errors import Failure
from services.contracts import inbound
from services.contracts.inbound import InboundEvent
from services.event_router import billing, directory, forgetting, meetings, messages, requests
from services.event_router.intake import Intake


async def apply(intake: Intake, event: InboundEvent) -> bool:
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
        case inbound.MeetingStarted() | inbound.MeetingFinished():
            await meetings.change(intake, event)
        case _:
            assert_never(event)
    return False


def claim_keys(event: InboundEvent | Failure) -> Iterator[str]:
    """The ids that applying the event will ask about, so that a batch takes one query."""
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


async def lanes_of(intake: Intake, event: InboundEvent | Failure) -> list[Hashable]:
    """With none, the event runs alone in its workspace, which is always safe."""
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
