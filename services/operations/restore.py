"""Puts a backup's streams into a NATS that holds none of ours."""

import zipfile
from pathlib import Path

from domain.errors import SetupError
from services.operations.archive import Manifest, member_of
from services.operations.backup import require_stopped
from services.store.broker import Broker
from services.store.topology import find_stream, replicas_for

PART_BYTES = 512 * 1024
PATIENCE_S = 3600  # the server answers the last part once it has unpacked them all


async def restore(broker: Broker, path: Path, manifest: Manifest, replicas: int | None) -> None:
    """KEYS comes last. Without it Letopis does not start, and the restore may be begun again."""
    await require_stopped(broker)
    found = {name: await find_stream(broker, name) for name in manifest.streams}
    ends = {
        n: each["state"]["last_seq"]
        for n, each in found.items()
        if each and each["state"]["messages"]
    }
    is_own_attempt = all(manifest.streams[n].state["last_seq"] == end for n, end in ends.items())
    if not (ends.keys() <= {"KEYS"} or (is_own_attempt and "KEYS" not in ends)):
        raise SetupError("This NATS holds data of Letopis, and a restore replaces none.")
    with zipfile.ZipFile(path) as archive:
        for name in filter(found.get, found):
            await broker.api(f"STREAM.DELETE.{name}")
        for name in sorted(manifest.streams, key=lambda name: (name != "LOG", name == "KEYS")):
            snapshot = manifest.streams[name]
            config = snapshot.config | {"num_replicas": replicas_for(broker, replicas)}
            begun = await broker.api(
                f"STREAM.RESTORE.{name}", {"config": config, "state": snapshot.state}
            )
            with archive.open(member_of(name)) as member:
                while part := member.read(PART_BYTES):
                    await broker.send_part(begun["deliver_subject"], part, PATIENCE_S)
            await broker.send_part(begun["deliver_subject"], b"", PATIENCE_S)
