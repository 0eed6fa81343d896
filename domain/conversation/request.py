"""One request, from its question to its ending."""

from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from domain.base import Event, Value
from domain.conversation.events import CancelRequested, Question, RequestAccepted
from domain.conversation.steps import (
    CallAnswered,
    CallFailed,
    DocumentCreated,
    Ending,
    ModelRef,
    Outcome,
    Part,
    PartSummarised,
    RequestCompleted,
    RequestEvent,
    Step,
    ToolAnswered,
    ToolCalled,
)
from domain.errors import Failure

Status = Literal["processing", "done", "failed", "cancelled"]

CANCELLED = Failure("cancelled", "The request was cancelled.")
ERASED = Failure("cancelled", "The user has been erased.")
TIMEOUT = Failure("timeout", "The request was not answered by its deadline.")


class Request(Value, frozen=True, omit_defaults=True):
    created_at: datetime
    question: Question
    steps: tuple[Step, ...] = ()
    parts: tuple[Part, ...] = ()  # those that its result is still to be made from
    cancelled_at: datetime | None = None
    ending: Ending | None = None

    @property
    def status(self) -> Status:
        if self.ending is None:
            return "processing"
        if isinstance(self.ending, RequestCompleted):
            return "done"
        return "cancelled" if self.ending.error.code == "cancelled" else "failed"

    @property
    def progress(self) -> int:
        """Grows with each finished piece of work, so a decision made at a lower count is stale."""
        return sum([isinstance(s, CallAnswered | CallFailed | ToolAnswered) for s in self.steps])

    @property
    def half_time(self) -> datetime:
        return self.created_at + (self.question.deadline - self.created_at) / 2

    @property
    def last_model(self) -> ModelRef:
        """The one that last answered, else the first choice."""
        answers = self.all(CallAnswered)
        return answers[-1].model if answers else self.question.models[0]

    @property
    def unanswered(self) -> list[ToolCalled]:
        answered = {step.tool_call_id for step in self.all(ToolAnswered)}
        return [step for step in self.all(ToolCalled) if step.tool_call_id not in answered]

    def all[S: Step](self, kind: type[S]) -> list[S]:
        return [step for step in self.steps if isinstance(step, kind)]

    def since_last[S: Step](self, mark: type[Step], kind: type[S]) -> list[S]:
        found: list[S] = []
        for step in self.steps:
            if isinstance(step, mark):
                found = []
            elif isinstance(step, kind):
                found.append(step)
        return found

    def outcome_of(self, call_id: str) -> Outcome | None:
        outcomes = (step for step in self.steps if isinstance(step, Outcome))
        return next((outcome for outcome in outcomes if outcome.call_id == call_id), None)


def request_id_of(event: Event) -> str | None:
    if isinstance(event, RequestAccepted):
        return event.question.request_id
    return event.request_id if isinstance(event, RequestEvent | CancelRequested) else None


def start(accepted: RequestAccepted) -> Request:
    return Request(accepted.at, accepted.question)


def evolve(request: Request, event: Event) -> Request:
    if isinstance(event, DocumentCreated):
        event = replace(event, document=None)
    if isinstance(event, Ending):
        return replace(request, ending=event, parts=())
    if isinstance(event, Part):
        kept = len(request.parts) - (event.replaces if isinstance(event, PartSummarised) else 0)
        return replace(request, parts=(*request.parts[:kept], event))
    if isinstance(event, Step):
        return replace(request, steps=(*request.steps, event))
    if isinstance(event, CancelRequested):
        return replace(request, cancelled_at=event.at)
    return request
