"""Builds the adapter that each configured provider names."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import aiohttp
from nats.aio.client import Client

from services.contracts.internal import RegistryName
from services.providers.base import Provider
from services.providers.compatible import CompatibleProvider, may_be_ollama
from services.providers.mock import MockProvider
from services.providers.openai.provider import OpenAIProvider
from services.providers.openai.transcriber import OpenAITranscriber
from services.providers.worker.provider import WorkerProvider
from services.settings.config import ProviderConfig
from services.settings.sample import load_sample

# Its SDK brings pydantic and httpx, which no one else needs in memory.
lazy from services.providers.gigachat.provider import GigaChatProvider


@asynccontextmanager
async def open_providers(
    configs: Iterable[ProviderConfig], nats: Client, registry: RegistryName = "llm"
) -> AsyncIterator[dict[str, Provider]]:
    async with _http_session() as session, AsyncExitStack() as stack:

        async def adapter(config: ProviderConfig) -> Provider:
            match config.provider:
                case "openai" if registry == "asr":
                    return OpenAITranscriber(config, session)
                case "openai" if may_be_ollama(config):
                    return CompatibleProvider(config, session)
                case "openai":
                    return OpenAIProvider(config, session)
                case "gigachat":
                    return await stack.enter_async_context(aclosing(GigaChatProvider(config)))
                case "worker":
                    return WorkerProvider(nats)
                case "mock":
                    return MockProvider(load_sample())

        yield {config.id: await adapter(config) for config in configs}


def _http_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # The work queue limits concurrency, and the call path time. Idle connections are dropped
        # before the 5 seconds after which many servers close them, perhaps under a request.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
        cookie_jar=aiohttp.DummyCookieJar(),
    )
