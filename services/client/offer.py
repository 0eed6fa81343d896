"""Offers the local providers' models, and takes as many calls as each provider has room for."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from domain.errors import SetupError
from services.client.relay import Relay
from services.contracts.internal import RegistryName
from services.providers.base import Provider
from services.providers.worker import wire
from services.settings.config import ProviderConfig, ServedModel
from services.settings.provider_kinds import ProviderKind

GRACE_S = 10
_BUSY = msgspec.json.encode(wire.Busy(0))


@dataclass
class _Local:
    provider: Provider
    kind: ProviderKind
    room: int  # for further calls, of all its models together


_Sources = list[tuple[_Local, ServedModel]]


class Offer(NamedTuple):
    registry: RegistryName
    configs: Sequence[ProviderConfig]
    providers: Mapping[str, Provider]


@asynccontextmanager
async def offer_models(
    client: Client, client_id: str, offers: Sequence[Offer]
) -> AsyncIterator[list[str]]:
    """Gives the models' names. On leaving, it lets the running calls finish."""
    calls, models, subscriptions = _Calls(client, client_id), [], []
    for registry, configs, providers in offers:
        for model, sources in _sources(configs, providers).items():
            subject, take = wire.model_subject(model, registry), partial(calls.take, sources)
            subscriptions.append(await client.subscribe(subject, wire.QUEUE_GROUP, take))
            models.append(model)
        await _confirm(client, registry)
    try:
        yield models
    finally:
        calls.is_closing = True
        await asyncio.gather(*(_withdraw(client, each) for each in subscriptions), calls.finish())


def _sources(
    configs: Sequence[ProviderConfig], providers: Mapping[str, Provider]
) -> dict[str, _Sources]:
    by_model: dict[str, _Sources] = {}
    for config in configs:
        if config.provider == "worker":
            raise SetupError(
                f"The provider {config.id!r} is a worker: MODE=client expects local providers. "
                "Give it a CONFIG_PATH of its own, or name them in LLM_PROVIDER_IDS."
            )
        local = _Local(providers[config.id], config.provider, config.concurrency)
        for served in config.serves.values():
            by_model.setdefault(served.model, []).append((local, served))
    return by_model


async def _confirm(client: Client, registry: RegistryName) -> None:
    try:
        for _ in range(2):  # the first ping may overtake the subscriptions
            await client.flush()
    except nats.errors.Error:
        raise SetupError("NATS did not confirm the subscriptions.") from None
    if "permissions violation" in str(client.last_error).lower():
        subjects = f"client.{wire.OFFERS[registry]}.*"
        raise SetupError(f"The user in NATS_URL may not subscribe to {subjects}: allow it.")


async def _withdraw(client: Client, subscription: Subscription) -> None:
    """Calls that are already on their way are told that we are busy, and go elsewhere."""
    with suppress(nats.errors.Error):
        if client.is_connected:
            await subscription.drain()  # type: ignore[no-untyped-call]
        else:
            await subscription.unsubscribe()


class _Calls:
    def __init__(self, client: Client, client_id: str) -> None:
        self.is_closing = False
        self._client = client
        self._client_id = client_id
        self._running: set[asyncio.Task[None]] = set()

    async def take(self, sources: _Sources, message: Msg) -> None:
        if not message.reply:
            return
        free = [(local, served) for local, served in sources if local.room]
        if self.is_closing or not free:
            await self._client.publish(message.reply, _BUSY)
            return
        local, served = free[0]
        relay = Relay(self._client, self._client_id, message.reply)
        task = asyncio.create_task(relay.run(local.provider, local.kind, served, message.data))
        local.room -= 1
        self._running.add(task)

        def release(_: object) -> None:
            local.room += 1
            self._running.remove(task)

        task.add_done_callback(release)

    async def finish(self) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=GRACE_S)
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
