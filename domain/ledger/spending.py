"""How tokens are spent: a hold before each call, then a charge or a release; at times a refund."""

from domain.base import Cause
from domain.errors import Refusal
from domain.ledger.events import (
    Call,
    Charged,
    HoldOpened,
    HoldReleased,
    LedgerEvent,
    Refunded,
    ReleaseReason,
)
from domain.ledger.plans import Moment, bring_to
from domain.ledger.state import Ledger, evolve
from domain.ledger.usage import Usage, affordable, billed

SHORT_ANSWER_TOKENS = 64


class HoldMustWait(Exception):
    """Other holds are in the way, and may leave room when they close."""


def require_tokens(ledger: Ledger, least: int) -> None:
    if ledger.left is not None and least > ledger.left:
        message = f"The workspace has {ledger.left} tokens left, and this request needs {least}."
        raise Refusal("tokens_exhausted", message)


def hold(
    ledger: Ledger,
    moment: Moment,
    call: Call,
    prompt_tokens: int,
    max_output_tokens: int,
    patient: bool = True,
) -> list[LedgerEvent]:
    """Sets aside the most that a call can cost. The `HoldOpened` is the last entry.

    Smaller holds can overtake a large one for ever, so one that is no longer `patient` takes the
    room that they leave.
    """
    ledger, events = bring_to(ledger, moment)
    if ledger.holds_of(call.request_id):
        raise HoldMustWait
    multiplier, left, held = call.token_multiplier, ledger.left, ledger.held
    tokens = billed(call.duration_seconds or prompt_tokens + max_output_tokens, multiplier)

    if left is not None and tokens > max(0, left - held):
        shortest = prompt_tokens + min(SHORT_ANSWER_TOKENS, max_output_tokens)
        least = billed(call.duration_seconds or shortest, multiplier)
        require_tokens(ledger, least)
        if held and (patient or least > left - held):
            raise HoldMustWait
        max_output_tokens = affordable(left - held, multiplier) - prompt_tokens
        tokens = billed(prompt_tokens + max_output_tokens, multiplier)
    return [*events, HoldOpened(moment.at(ledger), call, tokens, prompt_tokens, max_output_tokens)]


def charge(
    ledger: Ledger, moment: Moment, hold_id: str, usage: Usage, client_id: str | None = None
) -> list[LedgerEvent]:
    """Closes a hold with a charge. A hold closes once, so a repeat does nothing."""
    if hold_id not in ledger.holds:
        return []
    ledger, events = bring_to(ledger, moment)
    call, plan_left = ledger.holds[hold_id].call, ledger.window.plan_left
    billed_tokens = usage.billed_at(call.token_multiplier)
    from_plan = billed_tokens if plan_left is None else min(billed_tokens, plan_left)
    from_balance = min(billed_tokens - from_plan, ledger.balance)
    charged = Charged(
        moment.at(ledger),
        call.id,
        call.request_id,
        call.user_id,
        call.department_id,
        call.reason,
        call.provider_id,
        call.model,
        call.level,
        client_id,
        usage.prompt_tokens,
        usage.completion_tokens,
        usage.cached_tokens,
        usage.reasoning_tokens,
        usage.estimated,
        call.token_multiplier,
        billed_tokens,
        from_plan,
        from_balance,
        overage=billed_tokens - from_plan - from_balance,
        window=ledger.window.number,
        duration_seconds=usage.duration_seconds,
    )
    return [*events, charged, *evolve(ledger, charged).crossings()]


def release(
    ledger: Ledger, moment: Moment, hold_id: str, reason: ReleaseReason
) -> list[LedgerEvent]:
    if hold_id not in ledger.holds:
        return []
    ledger, events = bring_to(ledger, moment)
    request_id = ledger.holds[hold_id].call.request_id
    return [*events, HoldReleased(moment.at(ledger), hold_id, request_id, reason)]


def refund(
    ledger: Ledger, moment: Moment, cause: Cause, reason: str, charged: Charged
) -> list[LedgerEvent]:
    """A plan's tokens lapse with their window. The ids taken keep a refund from repeating."""
    ledger, events = bring_to(ledger, moment)
    to_plan = charged.from_plan if charged.window == ledger.window.number else 0
    refunded = Refunded(moment.at(ledger), cause, reason, charged, to_plan, charged.from_balance)
    return [*events, refunded]
