"""The conversation aggregate. It keeps only its open requests, however long it has run."""

from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import replace

from domain.base import Value
from domain.conversation import request as requests
from domain.conversation.events import (
    CallAbandoned,
    ConversationEvent,
    Ending,
    Kind,
    MessagePosted,
    Outcome,
    Question,
    RequestAccepted,
    RequestFailed,
)
from domain.conversation.request import Request
from domain.errors import Failure, Refusal

MAX_OPEN_REQUESTS = 1000


class Conversation(Value, frozen=True):
    kind: Kind | None = None
    owner_id: str | None = None  # of a direct chat
    open: Mapping[str, Request] = {}  # by request id, oldest first


def evolve(conversation: Conversation, event: ConversationEvent) -> Conversation:
    if isinstance(event, MessagePosted) and conversation.kind is None:
        owner_id = event.user_id if event.kind == "direct" else None
        return replace(conversation, kind=event.kind, owner_id=owner_id)
    if not isinstance(event, RequestAccepted | Outcome | Ending):
        return conversation
    still_open = dict(conversation.open)
    if isinstance(event, RequestAccepted):
        still_open[event.question.request_id] = requests.start(event)
    elif isinstance(event, Outcome):
        still_open[event.request_id] = requests.evolve(still_open[event.request_id], event)
    else:
        del still_open[event.request_id]
    return replace(conversation, open=still_open)


def post(
    conversation: Conversation, message: MessagePosted, request: RequestAccepted | None
) -> list[ConversationEvent]:
    if conversation.kind not in (None, message.kind):
        raise Refusal("conversation_mismatch", f"This conversation's kind is {conversation.kind}.")
    if conversation.owner_id not in (None, message.user_id):
        raise Refusal("conversation_mismatch", "This direct chat belongs to another user.")
    if request is None:
        return [message]
    if len(conversation.open) >= MAX_OPEN_REQUESTS:
        reason = f"This conversation has {MAX_OPEN_REQUESTS} questions waiting already."
        raise Refusal("too_many_requests", reason)
    return [message, request]


def record(
    conversation: Conversation, outcome: Outcome, ending: Ending | None = None
) -> list[ConversationEvent]:
    """A call has one outcome, and an ended request takes none: a late one records nothing."""
    request = conversation.open.get(outcome.request_id)
    if request is None or request.outcome_of(outcome.call_id):
        return []
    return [outcome, ending] if ending else [outcome]


def abandon(
    conversation: Conversation, at: datetime, request_id: str, call_id: str
) -> list[ConversationEvent]:
    return record(conversation, CallAbandoned(at, request_id, call_id))


def fail(
    conversation: Conversation, at: datetime, request_id: str, error: Failure
) -> list[ConversationEvent]:
    return [RequestFailed(at, request_id, error)] if request_id in conversation.open else []


def _waits_for(later: Question, earlier: Question) -> bool:
    return later.thread_id == earlier.thread_id or later.root_turn_id == earlier.message_id


def is_next(conversation: Conversation, question: Question) -> bool:
    """Whether a question is open, and has every answer that it is meant to see."""
    for request in conversation.open.values():
        if request.question.request_id == question.request_id:
            return True
        if _waits_for(question, request.question):
            return False
    return False


def next_after(conversation: Conversation, ended: Question) -> list[Question]:
    """The questions whose turn has come now that `ended` is out of their way."""
    questions = (request.question for request in conversation.open.values())
    return [q for q in questions if _waits_for(q, ended) and is_next(conversation, q)]
