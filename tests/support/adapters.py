"""Calls a provider's adapter as the call path does, with no Letopis around it."""

import asyncio
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass

import msgspec
import yaml

from domain.dialogue.draft import Draft
from domain.dialogue.sieve import Sieve
from domain.dialogue.turns import Prompt, Turn
from services.providers.base import ProviderError
from services.providers.registry import open_providers
from services.settings.config import ProviderConfig
from tests.support.processes import serving
from tests.support.workspace import unique


def prompt_of(*turns, max_output_tokens=500, **fields):
    """A turn given as text is the user's."""
    turns = [Turn("user", turn) if isinstance(turn, str) else turn for turn in turns]
    return Prompt(turns, 100, max_output_tokens, **fields)


def entry(keys, model="small", **capabilities):
    """A provider as the configuration file has it."""
    serves = {"low": {"model": model, "capabilities": capabilities}}
    return {"id": unique("provider"), "serves": serves} | keys


def openai_at(standin, **keys):
    return {"provider": "openai", "endpoint": standin.url} | keys


class Result:
    def __init__(self, deltas, error):
        draft = Draft(Sieve(None))
        for delta in deltas:
            draft.add(delta)
        draft.end()
        answer = draft.answer("made")
        self.deltas, self.error, self.fault = deltas, error, error and error.fault
        self.text, self.calls, self.finish = answer.text, answer.calls, answer.finish
        self.usage, self.client_id = draft.usage, draft.client_id
        self.tokens = self.usage and (self.usage.prompt_tokens, self.usage.completion_tokens)


async def fold(stream, *read_already):
    deltas = list(read_already)
    try:
        async with asyncio.timeout(60), aclosing(stream):
            async for delta in stream:
                deltas.append(delta)
    except ProviderError as error:
        return Result(deltas, error)
    return Result(deltas, None)


@dataclass
class Adapter:
    config: ProviderConfig
    provider: object
    standin: object

    def stream(self, *turns, **fields):
        return self.provider.stream(self.config.serves["low"], prompt_of(*turns, **fields))

    async def ask(self, *turns, **fields):
        return await fold(self.stream(*turns, **fields))

    async def given(self, step, **fields):
        """The result of a call that the stand-in answers with `step`."""
        self.standin.script(question := unique("q"), step)
        return await self.ask(question, **fields)


@asynccontextmanager
async def open_adapter(provider, standin=None, nats=None, registry="llm"):
    config = msgspec.convert(provider, ProviderConfig)
    async with open_providers([config], nats, registry) as providers:
        yield Adapter(config, providers[config.id], standin)


def running_worker(folder, nats_url, *providers, **variables):
    """A `MODE=client` process. With no providers, it takes the default configuration."""
    if providers:
        path = variables["CONFIG_PATH"] = folder / f"{unique('worker')}.yaml"
        llm = {"models": {"low": {}}, "providers": list(providers)}
        path.write_text(yaml.safe_dump({"llm": llm}))
    return serving(folder, MODE="client", NATS_URL=nats_url, **variables)
