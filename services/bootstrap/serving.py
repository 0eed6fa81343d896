"""Runs the roles of `letopis serve`, and stops them in order."""

import asyncio
import signal
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from domain.dialogue.turns import Templates
from domain.errors import SetupError
from services.api.app import create_app
from services.api.server import listen, serve_http
from services.api.session import Backend
from services.bootstrap.servers import open_store
from services.calls.orders import Routes
from services.calls.sweeper import Sweeper
from services.client.offer import Offer, offer_models
from services.console.app import with_console
from services.event_router.router import run_event_router
from services.llm_router.router import LlmRouter
from services.local_servers.process import Server
from services.memory_worker.extraction import Extractor
from services.memory_worker.worker import run_memory_worker
from services.projector import check_projections, run_projector
from services.providers.datalab import DEFAULT_URL, open_datalab
from services.providers.registry import open_providers
from services.providers.tokenizer import Tokenizer, load_tokenizers
from services.settings.config import Config, ProviderConfig, Registry
from services.settings.data_dir import server_secret
from services.settings.environment import Environment, read_environment
from services.settings.loading import load_config, offered_registries
from services.settings.memory import MemorySettings, read_memory_settings
from services.settings.prompts import load_templates
from services.store import signals
from services.store.broker import Broker
from services.store.connecting import connect, patiently, report_unsynced_servers
from services.store.store import Store
from services.stt_worker.transcribing import Transcriber
from services.stt_worker.wrapping_up import wrap_up_meetings

OnReady = Callable[[Environment, Config, Sequence[Server]], None]


async def serve(variables: Mapping[str, str], on_ready: OnReady, stop: asyncio.Event) -> None:
    environment = read_environment(variables)
    config = load_config(environment.config_path, variables)
    templates = load_templates(environment.config_path)
    providers = _chosen_providers(config, {"llm"}, environment.provider_ids)["llm"]
    memory = read_memory_settings(variables, config.llm)
    secret = server_secret(environment)
    _set_on_signals(stop)

    with listen(environment.host, environment.port) as listener:
        async with open_store(environment, config.cluster.replicas) as (store, private):
            if any(server.process is None for server in private):
                raise SetupError(
                    f"Another Letopis runs the servers in {environment.data_dir}. If that is an "
                    "audit or a rebuild, let it end. Else give this one its own DATA_DIR or, to "
                    "make it a replica, NATS_URL and DATABASE_URL."
                )
            await patiently(store.broker, partial(check_projections, store))
            await signals.say_running(store.broker)
            if environment.nats_url:
                await report_unsynced_servers(store.broker)
            backend = Backend(store, config, secret)
            app = with_console(create_app(backend), secret)
            async with asyncio.TaskGroup() as tasks:
                workers = _workers(environment, store, config, templates, providers, memory)
                running = [
                    tasks.create_task(each) for each in (*workers, _watch(store, private, stop))
                ]
                projector = "projector" in environment.roles
                projecting = [tasks.create_task(run_projector(store))] if projector else []
                on_ready(environment, config, private)
                await serve_http(app, backend, listener, stop)
                # Each part stops only after those that may still be waiting for it.
                for part in filter(None, (running, projecting)):
                    for task in part:
                        task.cancel()
                    await asyncio.wait(part)
            for server in private:
                server.check_alive()
            _require_open(store.broker)


async def serve_client(
    variables: Mapping[str, str], on_ready: Callable[[Environment, Sequence[str]], None]
) -> None:
    environment = read_environment(variables)
    if not environment.nats_url:
        raise SetupError("MODE=client needs NATS_URL: the NATS of the Letopis that it works for.")
    config = load_config(environment.config_path, variables)
    offered = offered_registries(environment.config_path, variables)
    chosen = _chosen_providers(config, offered, environment.provider_ids)
    stop = asyncio.Event()
    _set_on_signals(stop)

    async with (
        connect(environment.nats_url, environment.nats_files, needs_jetstream=False) as broker,
        open_providers(chosen["llm"], broker.client) as llm,
        open_providers(chosen["asr"], broker.client, "asr") as asr,
        offer_models(
            broker.client,
            environment.client_id,
            [Offer("llm", chosen["llm"], llm), Offer("asr", chosen["asr"], asr)],
        ) as models,
    ):
        on_ready(environment, models)
        while not stop.is_set():
            _require_open(broker)
            await asyncio.sleep(0.1)


def _set_on_signals(stop: asyncio.Event) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)


def _require_open(broker: Broker) -> None:
    if broker.client.is_closed:
        raise SetupError(f"NATS has closed the connection: {broker.client.last_error}")


def _chosen_providers(
    config: Config, registries: Collection[str], ids: Sequence[str]
) -> dict[str, list[ProviderConfig]]:
    offered = {
        name: registry.providers if registry and name in registries else []
        for name, registry in (("llm", config.llm), ("asr", config.asr))
    }
    known = dict.fromkeys(each.id for providers in offered.values() for each in providers)
    for unknown in set(ids) - set(known):
        raise SetupError(f"LLM_PROVIDER_IDS names {unknown!r}: expected {', '.join(known)}.")
    return {
        name: [each for each in providers if not ids or each.id in ids]
        for name, providers in offered.items()
    }


def _workers(
    environment: Environment,
    store: Store,
    config: Config,
    templates: Templates,
    chosen: Sequence[ProviderConfig],
    memory: MemorySettings,
) -> list[Coroutine[Any, Any, None]]:
    async def run_llm_router() -> None:
        models = [served for provider in chosen for served in provider.serves.values()]
        tokenizers = load_tokenizers(models, download=environment.tokenizer_download)
        key, url = environment.datalab_api_key, environment.datalab_url
        async with (
            open_providers(chosen, store.broker.client) as providers,
            open_datalab(key, url or DEFAULT_URL) if key else nullcontext() as datalab,
        ):
            routes = Routes(config.llm, providers, tokenizers.__getitem__)
            await LlmRouter(store, config.billing, templates, routes, datalab).run()

    async def run_stt_worker(asr: Registry) -> None:
        async with open_providers(asr.providers, store.broker.client, "asr") as providers:
            routes = Routes(asr, providers, lambda _: Tokenizer())
            await Transcriber(store, config.billing, templates, routes).run()

    workers = []
    if "event-router" in environment.roles:
        workers.append(run_event_router(store, config))
    if "llm-router" in environment.roles:
        workers.append(run_llm_router())
    if "stt-worker" in environment.roles and config.asr:
        workers += [run_stt_worker(config.asr), wrap_up_meetings(store, config.llm)]
    if "memory-worker" in environment.roles:
        workers.append(
            run_memory_worker(store, memory, Extractor(store, config, memory, templates))
        )
    if workers:
        workers.append(Sweeper(store, config.billing, templates).run())
    return workers


async def _watch(store: Store, private: Sequence[Server], stop: asyncio.Event) -> None:
    """Stops Letopis after a loss that it cannot mend, so that a supervisor can start it anew."""
    while not store.broker.client.is_closed and not any(each.has_stopped for each in private):
        await asyncio.sleep(1)
    stop.set()
