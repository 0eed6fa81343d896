"""Takes a backup. A snapshot keeps each message's sequence, which keys and positions rest on."""

import os
import tempfile
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import msgspec
import nats.errors

from domain.errors import SetupError, Unavailable
from services.operations.archive import MANIFEST, Manifest, Snapshot, member_of
from services.store import signals
from services.store.broker import Broker
from services.store.keyring import MASTER
from services.store.topology import find_stream, stream_names

PATIENCE_S = 60
# A platform may go on publishing and reading. These must all be of one moment.
AT_REST = "LOG", "LEDGER", "KEYS"


async def back_up(broker: Broker, path: Path) -> Manifest:
    await require_stopped(broker)
    if path.exists():
        raise SetupError(f"{path} exists already, and a backup replaces no file.")
    if not (await find_stream(broker, "KEYS") and (master := await broker.last("KEYS", MASTER))):
        raise SetupError("This NATS holds no data of Letopis.")
    began, before = datetime.now(UTC), await broker.last_sequences(*AT_REST)
    try:
        with (
            tempfile.TemporaryDirectory(dir=path.parent) as folder,
            tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft,  # only we can read it
        ):
            with zipfile.ZipFile(draft, "w") as archive:
                streams = {}
                for name in [name for name in stream_names() if await find_stream(broker, name)]:
                    with archive.open(member_of(name), "w", force_zip64=True) as member:
                        streams[name] = await _snapshot(broker, name, member)
                manifest = Manifest(1, began, broker.client.server_version, master.data, streams)
                archive.writestr(MANIFEST, msgspec.json.encode(manifest))
            if await broker.last_sequences(*AT_REST) != before:
                raise SetupError("A Letopis wrote during the backup. Stop it, and begin again.")
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).rename(path)
        os.sync()  # for its name too
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None
    return manifest


async def require_stopped(broker: Broker) -> None:
    if await signals.is_any_running(broker):
        raise SetupError("Letopis is running. Stop every replica first, and leave NATS up.")


async def _snapshot(broker: Broker, stream: str, out: IO[bytes]) -> Snapshot:
    parts = await broker.client.subscribe(broker.client.new_inbox())
    # Only a platform's place in the outbox is worth keeping: our own consumers are made anew.
    wanted = {"deliver_subject": parts.subject, "no_consumers": stream != "OUTBOX"}
    answer = await broker.api(f"STREAM.SNAPSHOT.{stream}", wanted)
    try:
        while (part := await parts.next_msg(PATIENCE_S)).data:
            out.write(part.data)
            if part.reply:
                await part.respond(b"")
    except nats.errors.Error as error:
        raise Unavailable(f"The snapshot of {stream} broke off ({error}).") from None
    if (ending := part.headers or {}).get("Status", "204") != "204":
        raise Unavailable(f"The snapshot of {stream} failed: {ending.get('Description')}.")
    await parts.unsubscribe()
    return Snapshot(answer["config"], answer["state"])
