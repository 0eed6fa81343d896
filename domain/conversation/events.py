"""What happens in a conversation."""

from datetime import datetime
from typing import Literal

from domain.base import CausedEvent, Event, Sealed, Value
from domain.errors import Failure
from domain.ledger.usage import Usage

Kind = Literal["direct", "channel"]
Role = Literal["user", "assistant"]


class MessageRef(Value, frozen=True):
    """A turn is a user's message, whose id it bears, and the assistant's reply to it."""

    conversation_id: str
    turn_id: str
    role: Role
    user_id: str  # the author, or the one replied to


class Sequences(Value, frozen=True):
    """How far each aggregate had come when a question was accepted."""

    conversation: int
    employee: int
    workspace: int
    space: int


class Question(Value, frozen=True):
    request_id: str
    conversation_id: str
    thread_id: str | None
    root_turn_id: str | None  # the turn that the thread grew from
    message_id: str
    sent_at: datetime
    user_id: str
    department_id: str | None
    space_id: str | None
    language: str | None
    level: str
    provider_id: str
    model: str
    has_passages: bool
    seen: Sequences
    deadline: datetime


class MessagePosted(CausedEvent, frozen=True, tag="conversation.message_posted"):
    kind: Kind
    message_id: str
    thread_id: str | None
    user_id: str
    text: Sealed
    sent_at: datetime
    asks: bool


class MessageEdited(CausedEvent, frozen=True, tag="conversation.message_edited"):
    message: MessageRef
    text: Sealed


class MessageDeleted(CausedEvent, frozen=True, tag="conversation.message_deleted"):
    message: MessageRef


class ReplyDelivered(CausedEvent, frozen=True, tag="conversation.reply_delivered"):
    message: MessageRef
    message_id: str


class RequestAccepted(Event, frozen=True, tag="request.accepted"):
    question: Question
    passages: Sealed | None


class RequestEvent(Event, frozen=True):
    """A step of a request that is open."""

    request_id: str


class CallAnswered(RequestEvent, frozen=True, tag="request.call_answered"):
    call_id: str
    usage: Usage
    billed_tokens: int


class CallFailed(RequestEvent, frozen=True, tag="request.call_failed"):
    call_id: str
    error: Failure
    retry_at: datetime | None
    context_tokens: int | None  # what to try next, when the model found the prompt too long


class CallAbandoned(RequestEvent, frozen=True, tag="request.call_abandoned"):
    """Whoever made the call is taken for dead, and may no longer record an answer."""

    call_id: str


class RequestCompleted(RequestEvent, frozen=True, tag="request.completed"):
    turn_id: str
    turn_at: datetime
    thread_id: str | None
    reply: Sealed


class RequestFailed(RequestEvent, frozen=True, tag="request.failed"):
    error: Failure


Outcome = CallAnswered | CallFailed | CallAbandoned
Ending = RequestCompleted | RequestFailed
ConversationEvent = (
    MessagePosted
    | MessageEdited
    | MessageDeleted
    | ReplyDelivered
    | RequestAccepted
    | Outcome
    | Ending
)
