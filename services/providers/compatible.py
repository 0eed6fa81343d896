"""A server that is configured as OpenAI-compatible, and may turn out to be Ollama."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from time import monotonic

import aiohttp
from yarl import URL

from domain.dialogue.draft import Delta
from domain.dialogue.turns import Prompt
from domain.retries import backoff_s
from services.providers.base import Provider, ProviderError
from services.providers.ollama.provider import OllamaProvider
from services.providers.openai.endpoint import DEFAULT_ENDPOINT, Endpoint, read_start
from services.providers.openai.provider import OpenAIProvider
from services.settings.config import ProviderConfig, ServedModel

GREETING = b"Ollama is running"
GREETING_TIMEOUT_S = 5
FIRST_PAUSE_S = 1
LONGEST_PAUSE_S = 3600


def may_be_ollama(config: ProviderConfig) -> bool:
    url = URL(config.endpoint or DEFAULT_ENDPOINT)
    return url.host != URL(DEFAULT_ENDPOINT).host and url.path.rstrip("/").endswith("/v1")


class CompatibleProvider:
    """Finds out at the first call, because the server may start later than we do."""

    def __init__(self, config: ProviderConfig, session: aiohttp.ClientSession) -> None:
        self._root = Endpoint(config, session, "../")
        self._openai = OpenAIProvider(config, session)
        self._ollama = OllamaProvider(config, session)
        self._chosen: Provider | None = None
        self._unclear_greetings = 0
        self._greet_at = 0.0

    def stream(self, served: ServedModel, prompt: Prompt) -> AsyncGenerator[Delta]:
        if self._chosen or monotonic() < self._greet_at:
            return (self._chosen or self._openai).stream(served, prompt)
        return self._after_greeting(served, prompt)

    async def _after_greeting(self, served: ServedModel, prompt: Prompt) -> AsyncGenerator[Delta]:
        self._chosen = await self._recognise() or self._chosen
        async with aclosing((self._chosen or self._openai).stream(served, prompt)) as deltas:
            async for delta in deltas:
                if not self._chosen and monotonic() >= self._greet_at:
                    self._put_off_greeting()
                yield delta

    def _put_off_greeting(self) -> None:
        """A server that answers calls, but not at its root, is asked ever more seldom."""
        self._unclear_greetings += 1
        pause_s = backoff_s(self._unclear_greetings, 1, FIRST_PAUSE_S, LONGEST_PAUSE_S)
        self._greet_at = monotonic() + pause_s

    async def _recognise(self) -> Provider | None:
        """None if the server may be down or busy."""
        with suppress(ProviderError, TimeoutError):
            async with asyncio.timeout(GREETING_TIMEOUT_S), await self._root.get() as response:
                if response.status < 500 and response.status not in (408, 429):
                    said = await read_start(response.content, len(GREETING) + 1)
                    return self._ollama if said == GREETING else self._openai
        return None
