"""Access to one schema of projections. No session state is used, so a pooler may sit between."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

import psycopg
from psycopg import AsyncConnection
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.errors import (
    InvalidSchemaName,
    UndefinedTable,
)
from psycopg_pool import AsyncConnectionPool

from domain.errors import SetupError, Unavailable

OLDEST_VERSION = 15
CONNECT_TIMEOUT_S = 5
PATIENCE_S = 10
# A host that has vanished is given up after 30 seconds. One that is only busy answers the probes.
_SOCKET_DEFAULTS = {
    "connect_timeout": CONNECT_TIMEOUT_S,
    "keepalives": 1,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}
# libpq's own message would quote the URL, password and all.
_MALFORMED = "DATABASE_URL must read postgresql://user:password@host/name."
_PASSING = (
    psycopg.OperationalError,
    psycopg.InternalError,  # an idle transaction was ended, or a pooler lost its server
    UndefinedTable,
    InvalidSchemaName,
)

Connection = AsyncConnection[tuple[Any, ...]]
Pool = AsyncConnectionPool[Connection]


@asynccontextmanager
async def open_pool(url: str) -> AsyncIterator[Pool]:
    await _check_server(url := _with_socket_defaults(url))
    options = {"autocommit": True, "prepare_threshold": None, "client_encoding": "utf8"}
    pool: Pool = AsyncConnectionPool(
        url, kwargs=options, min_size=2, max_size=8, timeout=CONNECT_TIMEOUT_S, open=False
    )
    async with pool:
        yield pool


def _with_socket_defaults(url: str) -> str:
    try:
        given = conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        raise SetupError(_MALFORMED) from None
    return make_conninfo(url, **{k: v for k, v in _SOCKET_DEFAULTS.items() if k not in given})


async def _check_server(url: str) -> None:
    try:
        connection = await AsyncConnection.connect(url)
    except psycopg.ProgrammingError:
        raise SetupError(_MALFORMED) from None
    except psycopg.OperationalError as error:
        reason = str(error).splitlines()[0]
        raise SetupError(f"Cannot use the PostgreSQL at DATABASE_URL: {reason}") from None
    async with connection:
        major = connection.info.server_version // 10_000
        encoding = connection.info.parameter_status("server_encoding")
    if major < OLDEST_VERSION:
        raise SetupError(f"PostgreSQL {major} is too old: {OLDEST_VERSION} or later is needed.")
    if encoding != "UTF8":
        raise SetupError(f"The database at DATABASE_URL is in {encoding}: UTF8 is needed.")


@contextmanager
def _answering_in_time(connection: Connection) -> Iterator[None]:
    """For statements that take no work. A frozen server's kernel still answers keepalives."""
    is_late = False

    def hang_up() -> None:
        # Cancelling would wait for that same server.
        nonlocal is_late
        is_late = True
        with (
            suppress(OSError, psycopg.Error),
            socket.socket(fileno=os.dup(connection.fileno())) as end,
        ):
            end.shutdown(socket.SHUT_RDWR)

    timer = asyncio.get_running_loop().call_later(PATIENCE_S, hang_up)
    try:
        yield
    except psycopg.OperationalError:
        if is_late:
            raise Unavailable("PostgreSQL did not answer in time.") from None
        raise
    finally:
        timer.cancel()


@dataclass(frozen=True)
class Database:
    pool: Pool
    schema: str
    # Tells the projectors of some streams that a read waits.
    hurry: Callable[[list[str]], Awaitable[None]] | None = None

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        try:
            async with self.pool.connection() as connection:
                try:
                    yield connection
                except (psycopg.ProgrammingError, ValueError) as error:
                    if not connection.broken:
                        raise
                    # Which is how psycopg takes a server that stops as a COPY begins or ends.
                    raise psycopg.OperationalError from error
        except _PASSING as error:
            if isinstance(error, psycopg.OperationalError):
                with suppress(TimeoutError):
                    async with asyncio.timeout(PATIENCE_S):
                        await self.pool.check()  # after a restart, the idle ones are dead too
            raise Unavailable(f"PostgreSQL is not ready ({type(error).__name__}).") from error

    @asynccontextmanager
    async def transaction(self, idle_limit_s: int) -> AsyncIterator[Connection]:
        """The server ends it if we fall silent, so that a frozen replica's locks stop no other."""
        limit = f"SET LOCAL idle_in_transaction_session_timeout = '{idle_limit_s}s'"
        async with self._begun(limit) as connection:
            yield connection

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Connection]:
        """Reads as of one moment, with times in UTC."""
        async with self._begun(
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL TIME ZONE 'UTC'"
        ) as connection:
            yield connection

    @asynccontextmanager
    async def _begun(self, settings: str) -> AsyncIterator[Connection]:
        """Only its beginning has a time limit: a big batch or an index may take any time."""
        async with self.connection() as connection, AsyncExitStack() as stack:
            with _answering_in_time(connection):
                await stack.enter_async_context(connection.transaction())
                await connection.execute(settings)
            yield connection

    async def fetch(self, sql: str, params: Mapping[str, object]) -> list[tuple[Any, ...]]:
        try:
            async with asyncio.timeout(PATIENCE_S), self.connection() as connection:
                return await (await connection.execute(sql, params)).fetchall()
        except TimeoutError:
            raise Unavailable("PostgreSQL did not answer in time.") from None

    async def positions(self) -> dict[str, int]:
        """The last sequence of each stream that the projections hold."""
        return dict(await self.fetch(f"SELECT stream, sequence FROM {self.schema}.positions", {}))

    async def reach(self, sequences: Mapping[str, int]) -> None:
        """Returns once the projections hold each stream up to its sequence here."""
        started = monotonic()
        while True:
            positions = await self.positions()
            behind = [name for name, wanted in sequences.items() if positions.get(name, 0) < wanted]
            if not behind:
                return
            if (waited_s := monotonic() - started) > PATIENCE_S:
                raise Unavailable("The projections are behind the log. Is a projector running?")
            if self.hurry:
                await self.hurry(behind)
            await asyncio.sleep(0.004 + waited_s / 10)
