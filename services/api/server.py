"""Serves the API on a socket, and stops gracefully."""

import asyncio
import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
from litestar.types import ASGIApp

from domain.errors import SetupError
from services.api.session import Backend

SHUTDOWN_GRACE_S = 10
BACKLOG = 2048


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"Port {port} is in use on {host}. Stop what holds it, or set PORT."
        else:
            message = f"Cannot listen on HOST {host}, PORT {port}: {error.strerror}."
        raise SetupError(message) from None


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, stop: asyncio.Event) -> None:
        super().__init__(config)
        self._stop = stop

    async def main_loop(self) -> None:
        """uvicorn's own wakes ten times a second, to see whether it should stop."""
        while not self._stop.is_set():
            await self.on_tick(0)  # for the Date header
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), 1)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the whole process's, which stops its parts in order


async def serve_http(
    app: ASGIApp, backend: Backend, listener: socket.socket, stop: asyncio.Event
) -> None:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        backlog=BACKLOG,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than a load balancer's usual minute
        timeout_graceful_shutdown=SHUTDOWN_GRACE_S + 2,
    )
    server = _Server(config, stop)
    await backend.waiters.listen()
    await backend.readers.listen()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(server.serve([listener]))
        await stop.wait()
        asyncio.get_running_loop().call_later(SHUTDOWN_GRACE_S, backend.waiters.close)
