"""The ids that accepted events have taken, which is what makes repeating an event harmless."""

import re

import msgspec

from domain.base import CausedEvent, Event, Recorded, Value
from domain.conversation.events import MessagePosted, MessageRef, ReplyDelivered
from domain.ledger.events import Refunded

# Only a chat takes a turn in the inbox, so the ids of other requests are kept by their form.
OWN_REQUEST_ID = re.compile(r"(chatcmpl|memory|transcription|summary|translation)-[0-9a-f]{40}")


class Claim(Value, frozen=True):
    position: int
    digest: str
    message: MessageRef | None = None
    asks: bool = False


def event_key(event_type: str, event_id: str) -> str:
    return _key(event_type, event_id)


def request_key(request_id: str) -> str:
    return event_key("message.posted", request_id)


def message_key(conversation_id: str, message_id: str) -> str:
    return _key("message", conversation_id, message_id)


def refund_key(charge_id: str) -> str:
    return _key("refund", charge_id)


def _key(*parts: str) -> str:
    return msgspec.json.encode(parts).decode()


def keys_of(recorded: Recorded[Event]) -> list[str]:
    """The ids that a stored event takes."""
    event = recorded.event
    if not isinstance(event, CausedEvent):
        return []
    keys = [event_key(event.cause.type, event.cause.id)]
    if isinstance(event, MessagePosted | ReplyDelivered):
        keys.append(message_key(recorded.address.key, event.message_id))
    elif isinstance(event, Refunded):
        keys.append(refund_key(event.charge.id))
    return keys


def claim_of(recorded: Recorded[Event]) -> Claim | None:
    match event := recorded.event:
        case MessagePosted():
            message = MessageRef(recorded.address.key, event.message_id, "user", event.user_id)
            return Claim(recorded.position, event.cause.digest, message, event.asks)
        case ReplyDelivered():
            return Claim(recorded.position, event.cause.digest, event.message)
        case CausedEvent():
            return Claim(recorded.position, event.cause.digest)
    return None
