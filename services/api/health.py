"""The two routes that need no token."""

import asyncio

from litestar import get

from domain.errors import Unavailable
from services.api.session import Backend, HttpRequest
from services.contracts.resources import Health
from services.store.topology import stream_names
from services.telemetry import failing_loops

READY_WITHIN_S = 3


@get("/healthz")
async def get_health() -> Health:
    """The process is alive."""
    return Health()


@get("/readyz")
async def get_readiness(request: HttpRequest) -> Health:
    """Every stream and PostgreSQL answer, the projections keep up, and no loop here is failing."""
    backend: Backend = request.app.state.backend
    store, cause = backend.store, "JetStream does not answer."
    try:
        async with asyncio.timeout(READY_WITHIN_S):
            await store.broker.last_sequences(*stream_names())
            cause = "PostgreSQL does not answer."
            await store.database.positions()
            cause = "The projections are behind the log. Is a projector running?"
            await store.current_projections()
    except TimeoutError:
        raise Unavailable(cause) from None
    if failing := failing_loops():
        raise Unavailable(f"{failing[0]} keeps failing: see the log.")
    return Health()
