"""What a request does next: which model it asks, and whether that may still call tools."""

from datetime import datetime
from typing import NamedTuple

from domain.conversation.request import Request
from domain.conversation.steps import (
    AnswerUnreadable,
    CallAbandoned,
    CallAnswered,
    CallFailed,
    ModelRef,
    TextRetracted,
    TextWritten,
    ThreadCompacted,
    ToolCalled,
)

MAX_TOOL_ROUNDS = 8
MAX_INVENTED_NAMES = 3
MAX_CONTINUATIONS = 3
MAX_COMPACTIONS = 16
MAX_COMPACTION_TOKENS = 200_000
MAX_LOST_CALLS = 8
MAX_HALVINGS = 7  # from the default context to a thousand tokens

_NewAttempt = CallFailed | CallAbandoned | TextRetracted


class Attempt(NamedTuple):
    model: ModelRef
    not_before: datetime | None


def next_attempt(request: Request) -> Attempt | None:
    """The model that can be asked soonest, or None once all have failed for good.

    So a failure passes to the next fallback at once, and only a second round of them waits.
    A model that has answered is kept for the rest of the request.
    """
    last_failures = {f.model.provider_id: f for f in _recent_failures(request)}
    models = [request.last_model, *request.question.models]
    for model in models:
        if model.provider_id not in last_failures:
            unreadable = request.since_last(CallAnswered, AnswerUnreadable)
            return Attempt(model, unreadable[-1].retry_at if unreadable else None)
    waits = [(each.retry_at, each.model) for each in last_failures.values() if each.retry_at]
    if not waits:
        return None
    retry_at, model = min(waits, key=lambda wait: wait[0])
    return Attempt(model, retry_at)


def failures_in_a_row(request: Request, provider_id: str) -> int:
    repeats = [each for each in _recent_failures(request) if each.context_tokens is None]
    return sum(failure.model.provider_id == provider_id for failure in repeats)


def may_halve(request: Request, model: ModelRef) -> bool:
    halved = [each.model for each in request.all(CallFailed) if each.context_tokens is not None]
    return halved.count(model) < MAX_HALVINGS


def may_replace_lost_call(request: Request, *, is_irrevocable: bool) -> bool:
    """Not where its text may be in use, nor for ever: it may be what kills its handlers."""
    lost = len(request.since_last(CallAnswered, CallAbandoned))
    return lost < (1 if is_irrevocable else MAX_LOST_CALLS)


def rounds(request: Request) -> int:
    return len({call.call_id for call in request.all(ToolCalled)})


def may_call_tools(request: Request) -> bool:
    invented = sum(call.tool is None for call in request.all(ToolCalled))
    return rounds(request) < MAX_TOOL_ROUNDS and invented < MAX_INVENTED_NAMES


def may_continue(request: Request) -> bool:
    return sum(text.cut_off for text in request.all(TextWritten)) < MAX_CONTINUATIONS


def may_compact(request: Request, now: datetime) -> bool:
    """Only before the answer is begun, and only while each call has brought a summary."""
    calls = request.all(CallAnswered)
    tokens = sum(call.usage.prompt_tokens for call in calls)
    is_refused = _recent_failures(request) != request.since_last(CallAnswered, CallFailed)
    return (
        len(calls) == len(request.all(ThreadCompacted)) < MAX_COMPACTIONS
        and tokens < MAX_COMPACTION_TOKENS
        and now < request.half_time
        and not is_refused
    )


def live_attempt(request: Request) -> int:
    """Grows whenever text may have been streamed that is no part of the reply."""
    return 1 + sum([isinstance(step, _NewAttempt) for step in request.steps])


def has_streamed_all(request: Request) -> bool:
    """Whether the reply so far went out under the current attempt."""
    marks = [step for step in request.steps if isinstance(step, TextWritten | _NewAttempt)]
    return bool(marks) and isinstance(marks[-1], TextWritten)


def _recent_failures(request: Request) -> list[CallFailed]:
    """Once every model has refused a summary, that is not held against the answer."""
    failures: list[CallFailed] = []
    for failure in request.since_last(CallAnswered, CallFailed):
        failures.append(failure)
        given_up = {each.model.provider_id for each in failures if each.retry_at is None}
        if failure.reason == "compaction" and len(given_up) == len(request.question.models):
            failures = []
    return failures
