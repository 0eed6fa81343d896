"""The ways in which something can fail to happen. No message here may quote personal text."""

from typing import Literal, Self

from domain.base import Value

Code = Literal[
    "invalid_event",
    "invalid_request",
    "unknown_level",
    "empty_audio",
    "damaged_audio",
    "unauthorized",
    "tokens_exhausted",
    "forbidden",
    "feature_disabled",
    "not_found",
    "method_not_allowed",
    "id_conflict",
    "already_refunded",
    "conversation_mismatch",
    "department_cycle",
    "reply_pending",
    "message_deleted",
    "empty_source",
    "cancelled",
    "precondition_failed",
    "too_large",
    "context_exceeded",
    "too_many_requests",
    "internal_error",
    "provider_failed",
    "unavailable",
    "timeout",
]


class Failure(Value, frozen=True):
    code: Code
    message: str


class Refusal(Exception):
    """A final no, whose cause the asker is told."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.failure = Failure(code, message)

    @classmethod
    def of(cls, failure: Failure) -> Self:
        return cls(failure.code, failure.message)


class Unavailable(Exception):
    """A server is out of reach or behind. The same step is safe to try again."""


class SetupError(Exception):
    """Letopis cannot run until an operator acts on this message."""
