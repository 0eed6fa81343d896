"""What Letopis's own processes tell each other. None of it is part of the public interface."""

from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from domain.base import Address
from domain.conversation.events import Question
from domain.conversation.request import Request
from domain.errors import Failure

RegistryName = Literal["llm", "asr"]


class Origin(Struct, frozen=True):
    """Who posted an event over HTTP. It rides in a header of the inbox message."""

    actor: str | None = None
    own_chats_only: bool = False
    waiter: str | None = None  # set when the poster waits for an `Applied`
    # A dead letter may also be of a chunk, or of a message that an extraction has passed over.
    kind: Literal["event", "chunk", "extraction"] = "event"


class Applied(Struct, frozen=True):
    waiter: str | None
    error: Failure | None = None
    is_request: bool = False  # so the poster goes on to wait for its ending
    may_have_ended: bool = False


class Ended(Struct, frozen=True):
    """A request has its ending, and its charges are in the ledger."""

    workspace: str
    request: Request


class Cancelled(Struct, frozen=True):
    """Whoever works on this request is to stop."""

    workspace: str
    request_id: str


class Erased(Struct, frozen=True):
    """Whoever works under this data key is to stop."""

    key_id: int


class ProfileChanged(Struct, frozen=True):
    workspace: str
    user_id: str
    sequence: int


class Awaited(Struct, frozen=True):
    """A read is waiting for the projections."""

    streams: list[str]


class Lined(Struct, frozen=True):
    """A job is waiting for room in this queue."""

    queue: str


class Present(Struct, frozen=True):
    """An event-router is alive, or has left."""

    id: str
    has_left: bool = False


class TextWanted(Struct, frozen=True):
    """Whoever streams this request's text is to send all of it to a reader who came late."""

    workspace: str
    request_id: str
    subject: str


class Job(Struct, frozen=True):
    """Asks for a request's next step. What that step is, only the log says."""

    workspace: str
    conversation_id: str
    request_id: str
    registry: RegistryName
    provider_id: str | None  # whose queue it is for; None for the tools'
    accepted_after: int  # a sequence of the log
    deadline: datetime
    # Set on a request's first job alone: a cache that has reached this sequence is up to date.
    current_at: int | None = None
    progress: int = 0  # the request's; once that has moved on, this job's step is done
    not_before: datetime | None = None
    waits: int = 0
    closes: bool = False  # the request is cancelled or has ended, and is only to be wound up

    @classmethod
    def of(cls, workspace: str, question: Question, current_at: int | None = None) -> Job:
        return cls(
            workspace,
            question.conversation_id,
            question.request_id,
            "asr" if question.chunk else "llm",
            question.models[0].provider_id,
            question.seen.conversation,
            question.deadline,
            current_at,
        )

    def again(self, not_before: datetime | None = None) -> Job:
        return replace(self, current_at=None, not_before=not_before, waits=self.waits + 1)

    def closing(self) -> Job:
        return replace(self.again(), closes=True)

    def next(self, progress: int, provider_id: str | None) -> Job:
        return replace(self.again(), progress=progress, provider_id=provider_id, waits=0)

    @property
    def conversation(self) -> Address:
        return Address(self.workspace, self.conversation_id)
