"""What a ledger's entries add up to."""

from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec.structs import replace

from domain.base import Value
from domain.ledger.events import (
    Charged,
    HoldOpened,
    HoldReleased,
    LedgerEvent,
    SubscriptionChanged,
    TokensPurchased,
    WindowAmended,
    WindowClosed,
    WindowOpened,
)
from domain.ledger.windows import Subscription, Window

EPOCH = datetime.fromtimestamp(0, UTC)


class Ledger(Value, frozen=True):
    at: datetime = EPOCH  # of the last entry
    window: Window = Window(0, EPOCH, EPOCH, 0)  # number 0 stands for none yet
    subscription: Subscription | None = None
    waiting: tuple[Subscription, ...] = ()  # for their period_start, earliest first
    balance: int = 0
    holds: Mapping[str, HoldOpened] = {}

    @property
    def held(self) -> int:
        return sum([hold.tokens for hold in self.holds.values()])

    @property
    def left(self) -> int | None:
        """The plan's tokens and the purchased ones, held or not. None is unlimited."""
        plan_left = self.window.plan_left
        return None if plan_left is None else plan_left + self.balance

    @property
    def available(self) -> int | None:
        return None if self.left is None else max(0, self.left - self.held)

    def due(self, now: datetime) -> list[Subscription]:
        return [waiting for waiting in self.waiting if waiting.period_start <= now]

    def holds_of(self, request_id: str) -> list[HoldOpened]:
        return [hold for hold in self.holds.values() if hold.call.request_id == request_id]


def evolve(ledger: Ledger, event: LedgerEvent) -> Ledger:
    ledger, window = replace(ledger, at=event.at), ledger.window
    match event:
        case HoldOpened():
            return replace(ledger, holds={**ledger.holds, event.call.id: event})
        case Charged():
            window = replace(
                window,
                used=window.used + event.billed_tokens,
                from_plan=window.from_plan + event.from_plan,
                overage=window.overage + event.overage,
            )
            balance = ledger.balance - event.from_balance
            return replace(ledger, window=window, balance=balance, holds=_without(ledger, event.id))
        case HoldReleased():
            return replace(ledger, holds=_without(ledger, event.id))
        case TokensPurchased():
            return replace(ledger, balance=ledger.balance + event.tokens)
        case SubscriptionChanged():
            by_start = {each.period_start: each for each in (*ledger.waiting, event.subscription)}
            return replace(ledger, waiting=tuple(by_start[start] for start in sorted(by_start)))
        case WindowOpened():
            return _under_due_subscription(ledger, event.window)
        case WindowAmended():
            window = replace(window, period_end=event.period_end, token_limit=event.token_limit)
            return _under_due_subscription(ledger, window)
        case WindowClosed():
            return replace(ledger, window=event.window)


def _without(ledger: Ledger, hold_id: str) -> dict[str, HoldOpened]:
    holds = dict(ledger.holds)
    del holds[hold_id]
    return holds


def _under_due_subscription(ledger: Ledger, window: Window) -> Ledger:
    due = ledger.due(ledger.at)
    subscription = due[-1] if due else ledger.subscription
    return replace(
        ledger, window=window, subscription=subscription, waiting=ledger.waiting[len(due) :]
    )
