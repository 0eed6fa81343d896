"""Puts a backup's streams into a NATS that holds none of ours."""

import zipfile
from pathlib import Path

from domain.errors import SetupError
from services.operations.archive import Manifest, Snapshot, member_of
from services.operations.backup import require_stopped
from services.store.broker import Broker, JetStreamError
from services.store.keyring import MASTER
from services.store.topology import find_stream, replicas_for

PART_BYTES = 512 * 1024
PATIENCE_S = 3600  # the server answers the last part once it has unpacked them all
_RECORDS = "LOG", "LEDGER"


async def restore(broker: Broker, path: Path, manifest: Manifest, replicas: int | None) -> None:
    """KEYS comes last, and Letopis does not start without it. It is safe to run again."""
    await require_stopped(broker)
    found = {name: await find_stream(broker, name) for name in manifest.streams}
    states = {name: each["state"] for name, each in found.items() if each}
    ends = {name: state["last_seq"] for name, state in states.items() if state["messages"]}
    saved = {name: manifest.streams[name].state["last_seq"] for name in _RECORDS}
    are_own = all(ends.get(name, 0) in (0, end) for name, end in saved.items())
    master = await broker.last("KEYS", MASTER) if "KEYS" in ends else None
    is_whole = all(ends.get(name, 0) == end for name, end in saved.items())
    if is_whole and master and master.data == manifest.master_record:
        return  # an earlier run has come this far
    if not (are_own and (master is None or ends.keys() == {"KEYS"})):
        raise SetupError("This NATS holds data of Letopis, and a restore replaces none.")
    for name in states:
        await broker.api(f"STREAM.DELETE.{name}")
    try:
        for name in sorted(manifest.streams, key=lambda name: (name != "LOG", name == "KEYS")):
            await _restore_stream(broker, path, name, manifest.streams[name], replicas)
    except JetStreamError as error:
        versions = (
            f"nats-server {manifest.server_version}, and this is {broker.client.server_version}"
        )
        raise SetupError(f"{error} The backup is from {versions}.") from None


async def _restore_stream(
    broker: Broker, path: Path, name: str, snapshot: Snapshot, replicas: int | None
) -> None:
    config = snapshot.config | {"num_replicas": replicas_for(broker, replicas)}
    begun = await broker.api(f"STREAM.RESTORE.{name}", {"config": config, "state": snapshot.state})
    with zipfile.ZipFile(path) as archive, archive.open(member_of(name)) as member:
        while part := member.read(PART_BYTES):
            await broker.send_part(begun["deliver_subject"], part, PATIENCE_S)
    await broker.send_part(begun["deliver_subject"], b"", PATIENCE_S)
