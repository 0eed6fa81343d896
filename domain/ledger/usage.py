"""Tokens, seconds of audio and their price, in integers and exact decimals alone."""

from decimal import Decimal

from domain.base import Value

MOST_BYTES_PER_TOKEN = 12  # more than any prose averages
LEAST_CALL_TOKENS = 128  # that are held for instructions and a short answer


class Usage(Value, frozen=True, omit_defaults=True):
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int = 0  # part of the prompt
    reasoning_tokens: int = 0  # part of the completion
    estimated: bool = False
    duration_seconds: Decimal | None = None  # of audio, which has no tokens

    def billed_at(self, multiplier: Decimal) -> int:
        return billed(
            self.duration_seconds or self.prompt_tokens + self.completion_tokens, multiplier
        )


def is_factor(value: Decimal) -> bool:
    """Whether it may be a multiplier, or a duration."""
    return value.is_finite() and 0 <= value <= 10**6 and value == round(value, 6)


def billed(amount: int | Decimal, multiplier: Decimal) -> int:
    """ceil(amount * multiplier)"""
    (units, per), (numerator, denominator) = (
        amount.as_integer_ratio(),
        multiplier.as_integer_ratio(),
    )
    return -(-units * numerator // (per * denominator))


def affordable(billed_tokens: int, multiplier: Decimal) -> int:
    """The most tokens that bill no more than `billed_tokens`."""
    numerator, denominator = multiplier.as_integer_ratio()
    return billed_tokens * denominator // numerator


def fewest_billed(text_bytes: int, multiplier: Decimal) -> int:
    """The least that a call with this much text could cost."""
    return billed(text_bytes and text_bytes // MOST_BYTES_PER_TOKEN + LEAST_CALL_TOKENS, multiplier)


class UsageGroup(Value, frozen=True):
    """The totals of a day, a user, a level or the like."""

    key: str | None
    charges: int
    prompt_tokens: int
    completion_tokens: int
    billed_tokens: int
    refunded_tokens: int
