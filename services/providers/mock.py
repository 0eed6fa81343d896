"""Answers without a model, and says so."""

from domain.prompt import Turn
from services.providers.base import Completion
from services.settings.config import ServedModel

REPLY = "This is the mock provider, not a model. Set OPENAI_API_KEY or OPENAI_BASE_URL to get one."


class MockProvider:
    async def complete(
        self, served: ServedModel, turns: list[Turn], max_output_tokens: int
    ) -> Completion:
        return Completion(REPLY, usage=None)
