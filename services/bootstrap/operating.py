"""Wires the commands of an operator."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from domain.errors import SetupError
from projections.database import open_pool
from services.bootstrap.servers import open_nats, open_store, require_data
from services.operations import backup, restore
from services.operations.archive import Manifest, checked_manifest
from services.operations.erasures import Erasure, erase_again
from services.projector import rebuild_projections
from services.settings.data_dir import existing_master_key, remembered
from services.settings.environment import read_environment
from services.settings.loading import load_config
from services.store.keyring import opened_master
from services.store.store import Store

_NOTHING = "holds no data of Letopis. Set DATA_DIR or NATS_URL."


@asynccontextmanager
async def open_existing_store(variables: Mapping[str, str]) -> AsyncIterator[Store]:
    require_data(environment := read_environment(variables), _NOTHING)
    async with open_store(environment) as (store, _):
        yield store


async def back_up(variables: Mapping[str, str], path: Path) -> Manifest:
    require_data(environment := read_environment(variables), _NOTHING)
    async with open_nats(environment) as (broker, _):
        return await backup.back_up(broker, path)


async def bring_back(
    variables: Mapping[str, str], path: Path, erasures: Sequence[Erasure]
) -> tuple[Manifest, int]:
    """Also gives the count of erasures that it has applied."""
    environment = read_environment(variables)
    replicas = load_config(environment.config_path, variables).cluster.replicas
    manifest = checked_manifest(path)
    if (key := existing_master_key(environment)) is None:
        raise SetupError(
            "A restore needs the key that the backup's data was sealed with. Set MASTER_KEY, or "
            f"copy the file master-key from the old DATA_DIR into {environment.data_dir}."
        )
    opened_master(manifest.master_record, key)
    if not environment.nats_url:  # or a start without the variable would make up another
        remembered(environment.data_dir, "master-key", lambda: key)
    if environment.database_url:
        async with open_pool(environment.database_url):
            pass  # a mistake there should show before anything is written
    async with open_nats(environment) as (broker, _):
        await restore.restore(broker, path, manifest, replicas)
        async with open_store(environment, replicas) as (store, _):
            erased = await erase_again(store, erasures, manifest.at)
            await rebuild_projections(store)
    return manifest, erased
