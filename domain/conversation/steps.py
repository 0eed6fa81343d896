"""What happens to a request between its acceptance and its ending."""

from datetime import datetime

from domain.base import Event, Sealed, Value
from domain.dialogue.draft import Finish
from domain.errors import Failure
from domain.ledger.events import CallReason
from domain.ledger.usage import Usage


class ModelRef(Value, frozen=True):
    provider_id: str
    name: str


class RequestEvent(Event, frozen=True):
    request_id: str


class CallAnswered(RequestEvent, frozen=True, tag="request.call_answered"):
    """One charge. What the answer meant follows it in the same commit."""

    call_id: str
    model: ModelRef
    reason: CallReason
    usage: Usage
    billed_tokens: int
    client_id: str | None = None


class CallFailed(RequestEvent, frozen=True, tag="request.call_failed"):
    call_id: str
    model: ModelRef
    reason: CallReason
    error: Failure
    retry_at: datetime | None  # None where this model is not to be asked again
    context_tokens: int | None = None  # what to try next, when it found the prompt too long
    takes_tools: bool = True


class CallAbandoned(RequestEvent, frozen=True, tag="request.call_abandoned"):
    """Whoever made the call is taken for dead, and may no longer record an answer."""

    call_id: str


class TextWritten(RequestEvent, frozen=True, tag="request.text_written"):
    """A part of the reply: it comes with tool calls, or is to be continued."""

    text: Sealed
    cut_off: bool


class TextRetracted(RequestEvent, frozen=True, tag="request.text_retracted"):
    """Words that were streamed proved to be reasoning."""


class AnswerUnreadable(RequestEvent, frozen=True, tag="request.answer_unreadable"):
    """It was not the JSON that was asked for."""

    retry_at: datetime


class View(Value, frozen=True):
    """How much the model was shown when it called a tool."""

    oldest_position: int  # among the messages
    about_position: int | None  # of the message that says what the thread is about
    whole_body: bool  # of that


class ToolCalled(RequestEvent, frozen=True, tag="request.tool_called"):
    call_id: str  # of the model call; the tool calls that share it are one round
    tool_call_id: str
    tool: str | None  # None for a name that was not on offer
    tool_call: Sealed
    view: View


class ToolNoted(RequestEvent, frozen=True, tag="request.tool_noted"):
    """What a tool must not do a second time after a crash, such as paying for a conversion."""

    tool_call_id: str
    note: Sealed


class DocumentCreated(RequestEvent, frozen=True, tag="request.document_created"):
    document_id: str
    document: Sealed | None  # None in a folded request, which has no need of it


class ToolAnswered(RequestEvent, frozen=True, tag="request.tool_answered"):
    tool_call_id: str
    ok: bool
    result: Sealed
    proposal: Sealed | None = None


class ThreadCompacted(RequestEvent, frozen=True, tag="request.thread_compacted"):
    thread_id: str | None
    day_start: datetime | None  # at the top level, where a question sees only its day
    through_position: int  # of the last message that the summary covers
    read_at_position: int  # an edit or a deletion from here on may have outdated it
    summary: Sealed
    is_whole: bool  # neither it nor any message in it was cut


class Bookmark(Value, frozen=True):
    """A place in a summary's source: a line, by its order, and a count of its characters."""

    order: tuple[int, int] = (0, 0)
    offset: int = 0


class PartSummarised(RequestEvent, frozen=True, tag="request.part_summarised"):
    text: Sealed
    replaces: int  # how many of the last parts it has merged
    depth: int  # how many merges lie between it and the source
    unread: Bookmark | None
    is_whole: bool  # neither it nor anything in it was cut


class PartTranslated(RequestEvent, frozen=True, tag="request.part_translated"):
    translations: Sealed
    most_passages: int  # in the next part, as a model may not keep many apart


class TurnRef(Value, frozen=True):
    id: str
    at: datetime
    thread_id: str | None
    is_remembered: bool


class RequestCompleted(RequestEvent, frozen=True, tag="request.completed", omit_defaults=True):
    turn: TurnRef | None  # None but for a chat
    reply: Sealed
    finish: Finish = "stop"
    proposals: Sealed | None = None
    tool_calls: Sealed | None = None  # for a completion's caller to run
    is_empty: bool = False  # a chunk of audio had no words

    @property
    def is_cut_off(self) -> bool:
        return self.finish != "stop"


class RequestFailed(RequestEvent, frozen=True, tag="request.failed"):
    error: Failure


Outcome = CallAnswered | CallFailed | CallAbandoned
ToolStep = ToolNoted | DocumentCreated | ToolAnswered
Step = (
    Outcome
    | TextWritten
    | TextRetracted
    | ToolCalled
    | ToolStep
    | ThreadCompacted
    | AnswerUnreadable
)
Part = PartSummarised | PartTranslated
Ending = RequestCompleted | RequestFailed
Sequel = Step | Part | Ending  # what an answer may mean
