"""The ledger's entries. They hold no message text, so an auditor may read them all."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from domain.base import CausedEvent, Event, Value
from domain.ledger.windows import Standing, Subscription, Window

WindowReason = Literal["clock", "subscription", "default_limit"]
CallReason = Literal["chat", "compaction", "memory", "transcription", "summary", "translation"]
ReleaseReason = Literal["call_failed", "call_abandoned"]


class Call(Value, frozen=True, omit_defaults=True):
    """One attempt to call a model: who pays for it, and at what rate."""

    id: str  # also the id of its hold and of its charge
    request_id: str
    user_id: str
    department_id: str | None
    reason: CallReason
    provider_id: str
    model: str
    level: str
    token_multiplier: Decimal
    # The call's outcome is recorded in this conversation, after this sequence of the log.
    conversation_id: str
    log_sequence: int
    expires_at: datetime
    duration_seconds: Decimal | None = None  # of audio, whose cost is known beforehand


class SubscriptionChanged(CausedEvent, frozen=True, tag="ledger.subscription_changed"):
    subscription: Subscription


class TokensPurchased(CausedEvent, frozen=True, tag="ledger.tokens_purchased"):
    tokens: int


class WindowOpened(Event, frozen=True, tag="ledger.window_opened"):
    reason: WindowReason
    window: Window


class WindowAmended(Event, frozen=True, tag="ledger.window_amended"):
    reason: WindowReason
    period_end: datetime
    token_limit: int | None


class WindowClosed(Event, frozen=True, tag="ledger.window_closed"):
    reason: WindowReason
    window: Window
    balance: int


class HoldOpened(Event, frozen=True, tag="ledger.hold_opened"):
    call: Call
    tokens: int
    max_prompt_tokens: int
    max_output_tokens: int


class HoldReleased(Event, frozen=True, tag="ledger.hold_released"):
    id: str
    request_id: str
    reason: ReleaseReason


class Charged(Event, frozen=True, tag="ledger.charged", omit_defaults=True):
    id: str
    request_id: str
    user_id: str
    department_id: str | None
    reason: str
    provider_id: str
    model: str
    level: str
    client_id: str | None
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    estimated: bool
    token_multiplier: Decimal
    billed_tokens: int
    from_plan: int
    from_balance: int
    overage: int
    window: int
    duration_seconds: Decimal | None = None


class Refunded(CausedEvent, frozen=True, tag="ledger.refunded"):
    reason: str
    charge: Charged
    to_plan: int
    to_balance: int


class AlertRaised(Event, frozen=True, tag="ledger.alert_raised"):
    number: int
    threshold: int
    refused_request_id: str | None  # None where the entry before it crossed the threshold
    standing: Standing


class AlertSent(Event, frozen=True, tag="ledger.alert_sent"):
    number: int


WindowTurn = WindowOpened | WindowAmended | WindowClosed
LedgerEvent = (
    SubscriptionChanged
    | TokensPurchased
    | WindowTurn
    | HoldOpened
    | HoldReleased
    | Charged
    | Refunded
    | AlertRaised
    | AlertSent
)
