"""What every provider takes and gives."""

from typing import NamedTuple, Protocol

from domain.ledger.usage import Usage
from domain.prompt import Turn
from services.settings.config import ServedModel


class Completion(NamedTuple):
    text: str
    usage: Usage | None  # None where the provider gave none


class ProviderError(Exception):
    """A call that yielded nothing. The message is ours: a provider's own may quote the prompt."""

    def __init__(
        self, message: str, *, retry: bool, retry_after_s: float = 0, too_long: bool = False
    ) -> None:
        super().__init__(message)
        self.retry = retry
        self.retry_after_s = retry_after_s
        self.too_long = too_long


class Provider(Protocol):
    async def complete(
        self, served: ServedModel, turns: list[Turn], max_output_tokens: int
    ) -> Completion:
        """Makes exactly one call. Timeouts and retries belong to the caller."""
