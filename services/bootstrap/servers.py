"""Reaches the servers: the private ones are started, unless another Letopis runs them."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from domain.errors import SetupError
from projections.database import Database, Pool, open_pool
from projections.schema import schema_name
from services.contracts.internal import Awaited
from services.local_servers.nats import AUDITOR_API_PREFIX, AUDITOR_APIS, private_nats
from services.local_servers.postgres import private_postgres
from services.local_servers.process import Server
from services.projector import rebuild_projections
from services.settings.data_dir import master_key
from services.settings.environment import Environment, NatsFiles, read_environment
from services.store import signals
from services.store.broker import Broker
from services.store.connecting import connect, patiently
from services.store.keyring import Keyring
from services.store.store import Store
from services.store.topology import apply_streams


@asynccontextmanager
async def open_nats(
    environment: Environment, *, needs_jetstream: bool = True
) -> AsyncIterator[tuple[Broker, list[Server]]]:
    """Also gives the private server."""
    async with AsyncExitStack() as stack:
        private, url, files = [], environment.nats_url, environment.nats_files
        if not url:
            private.append(await stack.enter_async_context(private_nats(environment.data_dir)))
            url, files = private[0].url, NatsFiles()
        connection = connect(url, files, needs_jetstream=needs_jetstream)
        yield await stack.enter_async_context(connection), private


@asynccontextmanager
async def open_store(
    environment: Environment, replicas: int | None = None
) -> AsyncIterator[tuple[Store, list[Server]]]:
    """Also gives the private servers."""
    key = master_key(environment)
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        broker, private = await enter(open_nats(environment))
        if not (database_url := environment.database_url):
            private.append(await enter(private_postgres(environment.data_dir)))
            database_url = private[-1].url
        pool = await enter(open_pool(database_url))
        await apply_streams(broker, replicas)
        keyring = await patiently(broker, partial(Keyring.unlock, broker, key))
        schema = schema_name(keyring.installation_id)
        database = Database(pool, schema, lambda streams: signals.send(broker, Awaited(streams)))
        yield Store(broker, keyring, database), private


def require_data(environment: Environment, problem: str) -> None:
    """So that a mistyped DATA_DIR is not taken for an installation with nothing in it."""
    if not (environment.nats_url or (environment.data_dir / "nats").is_dir()):
        raise SetupError(f"DATA_DIR {environment.data_dir} {problem}")


async def rebuild(variables: Mapping[str, str]) -> None:
    async with open_store(read_environment(variables)) as (store, _):
        await rebuild_projections(store)


@asynccontextmanager
async def open_audited_nats(environment: Environment) -> AsyncIterator[Broker]:
    """Needs no secret, and sets nothing up."""
    require_data(environment, "holds no ledger. Set DATA_DIR or NATS_URL, or give an export.")
    async with open_nats(environment, needs_jetstream=False) as (broker, _):
        is_inside = await broker.may_call(*AUDITOR_APIS)
        yield broker if is_inside else Broker(broker.client, AUDITOR_API_PREFIX)


@asynccontextmanager
async def open_audited_database(environment: Environment) -> AsyncIterator[Pool]:
    async with AsyncExitStack() as stack:
        if not (url := environment.database_url):
            # With another's NATS and no master key, a private database here is not theirs.
            is_ours = environment.master_key or not environment.nats_url
            if not (is_ours and (environment.data_dir / "postgres").is_dir()):
                raise SetupError("DATABASE_URL is not set.")
            url = (await stack.enter_async_context(private_postgres(environment.data_dir))).url
        yield await stack.enter_async_context(open_pool(url))
