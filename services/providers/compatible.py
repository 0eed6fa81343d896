"""A server that is configured as OpenAI-compatible, and may turn out to be Ollama."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import aiohttp
from yarl import URL

from domain.dialogue.draft import Delta
from domain.dialogue.turns import Prompt
from services.providers.base import Provider, ProviderError
from services.providers.ollama.provider import OllamaProvider
from services.providers.openai.endpoint import DEFAULT_ENDPOINT, Endpoint, read_start
from services.providers.openai.provider import OpenAIProvider
from services.settings.config import ProviderConfig, ServedModel

GREETING = b"Ollama is running"
GREETING_TIMEOUT_S = 5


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

    def stream(self, served: ServedModel, prompt: Prompt) -> AsyncGenerator[Delta]:
        return self._chosen.stream(served, prompt) if self._chosen else self._first(served, prompt)

    async def _first(self, served: ServedModel, prompt: Prompt) -> AsyncGenerator[Delta]:
        self._chosen = await self._recognise() or self._chosen
        async with aclosing((self._chosen or self._openai).stream(served, prompt)) as deltas:
            async for delta in deltas:
                # A server that answers calls, but not at its root, is asked no more.
                self._chosen = self._chosen or self._openai
                yield delta

    async def _recognise(self) -> Provider | None:
        """None if the server may be down."""
        with suppress(ProviderError, TimeoutError):
            async with asyncio.timeout(GREETING_TIMEOUT_S), await self._root.get() as response:
                if response.status < 500:
                    said = await read_start(response.content, len(GREETING) + 1)
                    return self._ollama if said == GREETING else self._openai
        return None
