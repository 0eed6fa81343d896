"""What is recorded of a call, and so whether it is charged."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from domain.conversation.replies import FILTERED
from domain.conversation.request import CANCELLED, Request
from domain.conversation.steps import (
    CallAnswered,
    Outcome,
    RequestFailed,
    Sequel,
    TextRetracted,
    ToolCalled,
)
from domain.dialogue.draft import Draft
from domain.dialogue.turns import Prompt, prompt_tokens
from domain.ledger.events import Call
from domain.ledger.usage import Usage
from services.calls.failures import failed
from services.calls.orders import Order, Route
from services.providers.base import ProviderError

NO_WORDS = "The provider heard no words."


def judge(
    request: Request,
    route: Route,
    order: Order,
    call: Call,
    draft: Draft,
    error: ProviderError | None,
    *,
    is_cancelled: bool,
) -> tuple[Outcome, Sequence[Sequel]]:
    """A call that broke off is charged only if it was cancelled, or its text is in use."""
    now, request_id = datetime.now(UTC), call.request_id
    usage = _usage(route, order.prompt, draft, is_whole=not (error or draft.was_cut_off))
    answered = CallAnswered(
        at=now,
        request_id=request_id,
        call_id=call.id,
        model=route.model,
        reason=call.reason,
        usage=usage,
        billed_tokens=usage.billed_at(call.token_multiplier),
        client_id=draft.client_id,
    )
    retraction = (
        [TextRetracted(now, request_id)] if draft.has_retracted and order.is_streamed else []
    )
    if order.prompt.speech and not (error or draft.output.strip()):  # noise, and no fault
        unused = failed(now, request, call, order.prompt, ProviderError(NO_WORDS, "final"))
        return unused, order.interpret(now, call.id, draft.answer(""))
    if (error := error or _emptiness(draft)) is None:
        taken = [each.tool_call_id for each in request.all(ToolCalled)]
        answer = draft.answer(call.id[:6], taken)
        return answered, [*retraction, *order.interpret(now, call.id, answer)]

    failure = failed(now, request, call, order.prompt, error)
    if is_cancelled:
        unused = replace(failure, error=CANCELLED, retry_at=None)
        is_charged = draft.characters and call.reason != "memory"  # which we cancel ourselves
        return answered if is_charged else unused, [RequestFailed(now, request_id, CANCELLED)]
    if order.is_irrevocable and draft.has_words:
        outcome = failure if error.fault == "lost" else answered  # our own crash costs nothing
        return outcome, [RequestFailed(now, request_id, failure.error)]
    return failure, retraction


def _emptiness(draft: Draft) -> ProviderError | None:
    if draft.output.strip() or (draft.usage and draft.usage.completion_tokens):
        return None
    if draft.finish != "filtered":
        return ProviderError("The provider's answer is empty.", "passing")
    return None if draft.usage else ProviderError(FILTERED.message, "final")


def _usage(route: Route, prompt: Prompt, draft: Draft, *, is_whole: bool) -> Usage:
    if prompt.speech:
        return Usage(0, 0, duration_seconds=prompt.speech.duration_seconds)
    given, estimate = draft.usage, route.tokenizer.estimate
    if given and (is_whole or draft.is_all_counted):
        return given
    # A guess must not pass the hold, or our own error would show as overage.
    output = min(estimate(draft.output), prompt.max_output_tokens)
    if given:
        return replace(
            given, completion_tokens=max(given.completion_tokens, output), estimated=True
        )
    return Usage(min(prompt_tokens(prompt, estimate), prompt.tokens), output, estimated=True)
