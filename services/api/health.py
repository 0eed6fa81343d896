"""The two routes that need no token."""

from litestar import get

from services.api.session import Backend, HttpRequest
from services.contracts.resources import Health


@get("/healthz")
async def get_health() -> Health:
    """The process is alive."""
    return Health()


@get("/readyz")
async def get_readiness(request: HttpRequest) -> Health:
    """NATS and PostgreSQL answer, and the projections keep up."""
    backend: Backend = request.app.state.backend
    await backend.store.current_projections()
    return Health()
