"""What a provider's fault means for the request: whether, when and how it is asked again."""

import random
from datetime import datetime, timedelta

from domain.conversation import course
from domain.conversation.request import Request
from domain.conversation.steps import AnswerUnreadable, CallFailed, ModelRef
from domain.dialogue.turns import Prompt
from domain.errors import Code, Failure
from domain.ledger.events import Call
from domain.retries import MAX_ATTEMPTS, MAX_ATTEMPTS_WITHOUT_WORKER, next_attempt_at
from services.providers.base import Fault, ProviderError

TIMER_SLACK = timedelta(milliseconds=50)  # the event loop may fire a timeout a little early

# The prompt of a completion or an extraction comes ready, and is not ours to mend.
_CALLERS_FAULTS: dict[Fault, Code] = {
    "invalid": "invalid_request",
    "no_tools": "invalid_request",
    "too_long": "context_exceeded",
}


def failed(
    now: datetime,
    request: Request,
    call: Call,
    prompt: Prompt,
    error: ProviderError,
) -> CallFailed:
    question, fault, model = request.question, error.fault, ModelRef(call.provider_id, call.model)

    def outcome(code: Code, retry_at: datetime | None = None) -> CallFailed:
        half = (prompt.tokens + prompt.max_output_tokens) // 2
        return CallFailed(
            at=now,
            request_id=question.request_id,
            call_id=call.id,
            model=model,
            reason=call.reason,
            error=Failure(code, str(error)),
            retry_at=retry_at,
            context_tokens=half if fault == "too_long" else None,
            takes_tools=fault != "no_tools",
        )

    if now >= question.deadline - TIMER_SLACK:
        return outcome("timeout")
    if question.kind in ("completion", "memory") and fault in _CALLERS_FAULTS:
        return outcome(_CALLERS_FAULTS[fault])
    if fault == "no_tools" and prompt.tools:
        return outcome("provider_failed", now)
    if fault == "too_long":  # a shorter prompt is no repeat, and needs no pause
        return outcome("provider_failed", now if course.may_halve(request, model) else None)
    if fault not in ("passing", "lost"):
        return outcome("provider_failed")
    failures = course.failures_in_a_row(request, call.provider_id) + 1
    failures += len(request.all(AnswerUnreadable))
    most = MAX_ATTEMPTS_WITHOUT_WORKER if fault == "lost" else MAX_ATTEMPTS
    retry_at = next_attempt_at(
        failures, error.retry_after_s, now, question.deadline, random.random(), most
    )
    return outcome("provider_failed", retry_at)
