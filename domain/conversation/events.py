"""What happens in a conversation."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from domain.base import CausedEvent, Event, Sealed, Value
from domain.conversation.steps import Ending, ModelRef, Part, Step
from domain.dialogue.turns import AudioFormat

Kind = Literal["direct", "channel"]
Role = Literal["user", "assistant"]
# Only a chat is a message of its conversation.
RequestKind = Literal["chat", "completion", "memory", "transcription", "summary", "translation"]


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
    space: int = 0


class Chunk(Value, frozen=True):
    """One speaker's audio, whose times are seconds into its meeting."""

    start: float
    end: float
    duration_seconds: Decimal  # as measured
    format: AudioFormat
    fingerprint: str  # tells a repeat from other audio with the same times
    audio_id: str | None  # silence is not stored


class Question(Value, frozen=True, kw_only=True, omit_defaults=True):
    kind: RequestKind
    request_id: str
    conversation_id: str
    thread_id: str | None = None
    root_turn_id: str | None = None  # the turn that the thread grew from
    message_id: str
    sent_at: datetime
    user_id: str
    key_id: int  # of the user's data key, under which all of the request is sealed
    is_remembered: bool = False  # for an extraction to read, with its reply
    department_id: str | None
    space_id: str | None = None
    language: str | None = None
    level: str
    models: tuple[ModelRef, ...]  # the first choice, then its fallbacks
    has_materials: bool
    seen: Sequences
    deadline: datetime
    meeting_id: str | None = None
    chunk: Chunk | None = None
    is_automatic: bool = False  # a meeting's own summary, which no one has asked for

    @property
    def shown_conversation_id(self) -> str | None:
        is_platforms = self.kind in ("chat", "summary") and self.meeting_id is None
        return self.conversation_id if is_platforms else None


class MessagePosted(CausedEvent, frozen=True, tag="conversation.message_posted"):
    kind: Kind
    message_id: str
    thread_id: str | None
    user_id: str
    text: Sealed
    sent_at: datetime
    asks: bool
    attachments: Sealed | None = None
    about: Sealed | None = None
    is_remembered: bool = False
    space_id: str | None = None
    minute: int = 0  # since 1970, in which the inbox received it


class MessageEdited(CausedEvent, frozen=True, tag="conversation.message_edited"):
    message: MessageRef
    text: Sealed


class MessageDeleted(CausedEvent, frozen=True, tag="conversation.message_deleted"):
    message: MessageRef


class ReplyDelivered(CausedEvent, frozen=True, tag="conversation.reply_delivered"):
    message: MessageRef
    message_id: str


class ProposalResolved(CausedEvent, frozen=True, tag="conversation.proposal_resolved"):
    message: MessageRef
    proposal_id: str
    applied: bool


class RequestAccepted(Event, frozen=True, tag="request.accepted"):
    question: Question
    materials: Sealed | None  # a chat's passages, a ready prompt, or a text to translate


class CancelRequested(CausedEvent, frozen=True, tag="request.cancel_requested"):
    """The request ends as cancelled, once the call that may be running has been recorded."""

    request_id: str


ConversationEvent = (
    MessagePosted
    | MessageEdited
    | MessageDeleted
    | ReplyDelivered
    | ProposalResolved
    | RequestAccepted
    | CancelRequested
    | Step
    | Part
    | Ending
)
