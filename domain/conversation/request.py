"""One request, from its question to its ending."""

from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from domain.base import Event, Value
from domain.conversation.events import (
    CallAnswered,
    CallFailed,
    Ending,
    Outcome,
    Question,
    RequestAccepted,
    RequestCompleted,
    RequestEvent,
)

Status = Literal["processing", "done", "failed"]


class Request(Value, frozen=True):
    created_at: datetime
    question: Question
    outcomes: tuple[Outcome, ...] = ()
    ending: Ending | None = None
    kind: Literal["chat"] = "chat"

    @property
    def status(self) -> Status:
        if self.ending is None:
            return "processing"
        return "done" if isinstance(self.ending, RequestCompleted) else "failed"

    @property
    def answers(self) -> list[CallAnswered]:
        """Each of these is one charge."""
        return [outcome for outcome in self.outcomes if isinstance(outcome, CallAnswered)]

    @property
    def failures(self) -> list[CallFailed]:
        return [outcome for outcome in self.outcomes if isinstance(outcome, CallFailed)]

    def outcome_of(self, call_id: str) -> Outcome | None:
        return next((outcome for outcome in self.outcomes if outcome.call_id == call_id), None)


def request_id_of(event: Event) -> str | None:
    if isinstance(event, RequestAccepted):
        return event.question.request_id
    return event.request_id if isinstance(event, RequestEvent) else None


def start(accepted: RequestAccepted) -> Request:
    return Request(accepted.at, accepted.question)


def evolve(request: Request, event: Event) -> Request:
    if isinstance(event, Outcome):
        return replace(request, outcomes=(*request.outcomes, event))
    if isinstance(event, Ending):
        return replace(request, ending=event)
    return request
