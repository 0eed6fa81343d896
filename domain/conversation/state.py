"""The conversation aggregate. It keeps only its open requests, however long it has run."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from domain.base import Cause, Value
from domain.conversation import request as requests
from domain.conversation.events import (
    CancelRequested,
    ConversationEvent,
    Kind,
    MessagePosted,
    Question,
    RequestAccepted,
    RequestKind,
)
from domain.conversation.request import CANCELLED, Request
from domain.conversation.steps import (
    CallAbandoned,
    DocumentCreated,
    Ending,
    Outcome,
    RequestFailed,
    Sequel,
    ToolStep,
)
from domain.errors import Refusal

MAX_OPEN_REQUESTS: Mapping[RequestKind, int] = {
    "chat": 1000,
    "completion": 5000,
    "memory": 100,
    "transcription": 5000,
    "summary": 20,
    "translation": 1000,
}


class Conversation(Value, frozen=True):
    kind: Kind | None = None
    owner_id: str | None = None  # of a direct chat
    space_id: str | None = None  # the last that a message named
    minute: int = 0  # of the last question
    questions: int = 0  # in that minute
    open: Mapping[str, Request] = {}  # by request id, oldest first


def evolve(conversation: Conversation, event: ConversationEvent) -> Conversation:
    if isinstance(event, MessagePosted):
        owner_id = event.user_id if event.kind == "direct" else None
        space_id = event.space_id or conversation.space_id
        if event.asks:
            questions = _asked_in(conversation, event.minute) + 1
            conversation = replace(conversation, minute=event.minute, questions=questions)
        return replace(conversation, kind=event.kind, owner_id=owner_id, space_id=space_id)
    if (request_id := requests.request_id_of(event)) is None:
        return conversation
    still_open = dict(conversation.open)
    if isinstance(event, RequestAccepted):
        still_open[request_id] = requests.start(event)
    elif isinstance(event, Ending):
        del still_open[request_id]
    else:
        still_open[request_id] = requests.evolve(still_open[request_id], event)
    return replace(conversation, open=still_open)


def post(
    conversation: Conversation, message: MessagePosted, request: RequestAccepted | None
) -> list[ConversationEvent]:
    if conversation.kind not in (None, message.kind):
        raise Refusal("conversation_mismatch", f"This conversation's kind is {conversation.kind}.")
    if conversation.owner_id not in (None, message.user_id):
        raise Refusal("conversation_mismatch", "This direct chat belongs to another user.")
    return [message, *accept(conversation, request)] if request else [message]


def check_pace(conversation: Conversation, minute: int, replies_per_minute: int) -> None:
    """Two bots that answer each other would spend a workspace's tokens in minutes."""
    if _asked_in(conversation, minute) >= replies_per_minute:
        message = f"A conversation gets at most {replies_per_minute} replies a minute."
        raise Refusal("too_many_requests", message)


def _asked_in(conversation: Conversation, minute: int) -> int:
    return conversation.questions if conversation.minute == minute else 0


def accept(conversation: Conversation, request: RequestAccepted) -> list[ConversationEvent]:
    kind, waiting = request.question.kind, conversation.open.values()
    limit = MAX_OPEN_REQUESTS[kind]
    if len(waiting) >= limit and sum([each.question.kind == kind for each in waiting]) >= limit:
        raise Refusal("too_many_requests", f"{limit} requests are waiting here already.")
    return [request]


def record_call(
    conversation: Conversation,
    progress: int,
    outcome: Outcome,
    sequel: Sequence[Sequel] = (),
) -> list[ConversationEvent]:
    """A call has one outcome, and counts only if the request is still at the `progress` that its
    prompt was made for: so no round is recorded, or paid for, twice."""
    request = conversation.open.get(outcome.request_id)
    if request is None or request.progress != progress or request.outcome_of(outcome.call_id):
        return []
    if request.cancelled_at:
        return [outcome, RequestFailed(outcome.at, outcome.request_id, CANCELLED)]
    return [outcome, *sequel]


def record_tool(
    conversation: Conversation, tool_call_id: str, step: ToolStep
) -> list[ConversationEvent]:
    """A tool call has one result, and takes no step after it."""
    request = conversation.open.get(step.request_id)
    if request is None or all(call.tool_call_id != tool_call_id for call in request.unanswered):
        return []
    created = {each.document_id for each in request.all(DocumentCreated)}
    return [] if isinstance(step, DocumentCreated) and step.document_id in created else [step]


def abandon(
    conversation: Conversation, at: datetime, request_id: str, call_id: str
) -> list[ConversationEvent]:
    request = conversation.open.get(request_id)
    if request is None or request.outcome_of(call_id):
        return []
    return [CallAbandoned(at, request_id, call_id)]


def cancel(
    conversation: Conversation, at: datetime, cause: Cause, request_id: str
) -> list[ConversationEvent]:
    request = conversation.open.get(request_id)
    return [CancelRequested(at, cause, request_id)] if request and not request.cancelled_at else []


def end(conversation: Conversation, ending: Ending) -> list[ConversationEvent]:
    if (request := conversation.open.get(ending.request_id)) is None:
        return []
    if request.cancelled_at:
        return [RequestFailed(ending.at, ending.request_id, CANCELLED)]
    return [ending]


def _waits_for(later: Question, earlier: Question) -> bool:
    if not later.kind == earlier.kind == "chat":
        return (later.kind, earlier.kind) == ("summary", "transcription")
    return later.thread_id == earlier.thread_id or later.root_turn_id == earlier.message_id


def is_next(conversation: Conversation, question: Question) -> bool:
    """Whether a question is open, and has every answer that it is meant to see."""
    if question.kind not in ("chat", "summary"):
        return question.request_id in conversation.open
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
