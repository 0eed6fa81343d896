"""GET /metrics."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from litestar import Response, get
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from domain.errors import Unavailable
from services.api.session import Backend, Session
from services.contracts.internal import RegistryName
from services.settings.config import Config
from services.store import inbox
from services.store.feed import last_sequences
from services.store.jobs import PARKING, TOOLS

PATIENCE_S = 3


@get("/metrics", media_type="text/plain")
async def get_metrics(session: Session) -> Response[str]:
    """This process's counters, and the gauges of the whole installation, for Prometheus."""
    session.require("operator")
    gauges = CollectorRegistry()
    reachable = Gauge("letopis_server_up", "Whether a server answers.", ["server"], registry=gauges)
    for server, measure in (("nats", _measure_queues), ("postgresql", _measure_projections)):
        try:
            async with asyncio.timeout(PATIENCE_S):
                await measure(session.backend, gauges)
            reachable.labels(server).set(1)
        except Unavailable, TimeoutError:
            reachable.labels(server).set(0)
    text = (generate_latest() + generate_latest(gauges)).decode()
    return Response(text, media_type=CONTENT_TYPE_LATEST.partition("; charset")[0])


async def _measure_queues(backend: Backend, gauges: CollectorRegistry) -> None:
    broker, labels = backend.store.broker, ["queue", "provider"]
    depth = Gauge("letopis_queue_depth", "Messages that are waiting.", labels, registry=gauges)
    depth.labels("inbox", "").set((await inbox.depths(broker)).total())
    depth.labels("dead_letters", "").set(sum((await broker.counts("DEAD_LETTERS", ">")).values()))
    work = await broker.counts("WORK", "work.*")
    depth.labels("parked", "").set(work.get(PARKING, 0))
    depth.labels("tools", "").set(work.get(TOOLS, 0))
    for registry, provider_id in _providers(backend.config):
        await (queue := backend.store.jobs.queue_of(registry, provider_id)).look()
        depth.labels(registry, provider_id).set(queue.waiting)


async def _measure_projections(backend: Backend, gauges: CollectorRegistry) -> None:
    meaning, store = "Commits that the projections have not reached.", backend.store
    lag = Gauge("letopis_projection_lag", meaning, ["stream"], registry=gauges)
    positions = await store.database.positions()
    with suppress(Unavailable):
        for stream, end in (await last_sequences(store.broker)).items():
            lag.labels(stream).set(end - positions[stream])


def _providers(config: Config) -> Iterator[tuple[RegistryName, str]]:
    for provider in config.llm.providers:
        yield "llm", provider.id
    for provider in config.asr.providers if config.asr else ():
        yield "asr", provider.id
