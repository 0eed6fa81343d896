"""Answers without a model, and says so."""

import re
from collections.abc import AsyncGenerator

from domain.dialogue.draft import Delta
from domain.dialogue.turns import Prompt
from services.settings.config import ServedModel

REPLY = "This is the mock provider, not a model. Set OPENAI_API_KEY or OPENAI_BASE_URL to get one."
_WORDS: list[str] = re.findall(r"\s*\S+", REPLY)


class MockProvider:
    async def stream(self, served: ServedModel, prompt: Prompt) -> AsyncGenerator[Delta]:
        """A word counts as a token. It reports no usage, so its calls are estimated."""
        if prompt.speech:
            yield Delta(REPLY, finish="stop")
            return
        if prompt.expects_json:
            yield Delta("{}", finish="stop")
            return
        words = _WORDS[: prompt.max_output_tokens]
        for word in words:
            yield Delta(word)
        yield Delta(finish="stop" if words == _WORDS else "length")
