"""Sealed objects in a bucket of JetStream's object store, which any NATS client can list.

nats-py's own reads through an ordered consumer, which can drop messages when slow, and leaves a
subject behind for each object that it deletes.
"""

import asyncio
import base64
import hashlib
import io
import re
import secrets
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

import msgspec

from domain.base import Sealed, Value
from domain.dialogue.turns import as_data
from domain.errors import Refusal, Unavailable
from services.store.broker import Broker, digest
from services.store.keyring import DataKey, Keyring

CHUNK_BYTES = 256 * 1024
# Chunks share the connection with every other write, which must not queue behind many of them.
CHUNKS_IN_FLIGHT = 4
# Objects must not fill the ledger's disk. As the stream's own limit, it would be reserved up front.
MAX_STORED_BYTES = 10 * 1024**3
# So that one workspace cannot take it all. It is counted in whole chunks.
MAX_WORKSPACE_BYTES = 2 * 1024**3
# Uploads that began together all found room, so each looks again as it grows.
CHUNKS_BETWEEN_LOOKS = 16
# A workspace that is past its cap has the longest list to count, and keeps asking.
FULL_TRUSTED_S = 5

_ID = re.compile(r"[0-9a-f]{32}")


class Stored(NamedTuple):
    id: str
    size: int


class _Info(Value, frozen=True):
    """The object store's record of an object. It is written last, and makes the object exist."""

    name: str
    bucket: str
    nuid: str
    size: int
    chunks: int
    digest: str
    description: str  # our label, sealed under the same key as the chunks


class Objects:
    def __init__(self, broker: Broker, keyring: Keyring, bucket: str) -> None:
        self._broker = broker
        self._keyring = keyring
        self._bucket = bucket
        self._stream = f"OBJ_{bucket}"
        self._in_flight = asyncio.Semaphore(CHUNKS_IN_FLIGHT)
        self._full_until: dict[str, float] = {}

    async def put(
        self,
        workspace: str,
        key: DataKey,
        content: AsyncIterable[bytes],
        label: str = "",
        *,
        is_replacement: bool = False,
    ) -> Stored:
        """Holds one chunk at a time, and returns once the whole object is durable."""
        await self._require_room(workspace, is_replacement)
        name = _name(workspace, object_id := secrets.token_hex(16))
        nuid, size, checksum = _nuid(workspace, name), 0, hashlib.sha256()
        sizes: list[int] = []
        try:
            async for chunk in _chunks(content):
                if sizes and len(sizes) % CHUNKS_BETWEEN_LOOKS == 0:
                    await self._require_room(workspace, is_replacement)
                checksum.update(sealed := key.cipher.encrypt(chunk))
                async with self._in_flight:
                    await self._broker.publish(self._chunks_of(nuid), sealed)
                size += len(chunk)
                sizes.append(len(sealed))
            info = _Info(
                name=name,
                bucket=self._bucket,
                nuid=nuid,
                size=sum(sizes),
                chunks=len(sizes),
                digest=f"SHA-256={_base64(checksum.digest())}",
                description=as_data(key.seal(label)),
            )
            await self._broker.publish(self._record_of(name), msgspec.json.encode(info))
        except Exception:
            with suppress(Unavailable):  # what is left expires
                await self.delete(workspace, object_id)
            raise
        return Stored(object_id, size)

    async def get(self, workspace: str, object_id: str) -> tuple[str, bytes] | None:
        """Its label and its content."""
        if not _ID.fullmatch(object_id):
            return None
        name = _name(workspace, object_id)
        if not (message := await self._broker.last(self._stream, self._record_of(name))):
            return None
        info = msgspec.json.decode(message.data, type=_Info)
        label = msgspec.json.decode(info.description, type=Sealed)
        if not (key := await self._keyring.find(label.owner, label.keys)):
            return None
        content, sequence = io.BytesIO(), 0
        for _ in range(info.chunks):
            async with self._in_flight:
                chunk = await self._broker.next(self._stream, self._chunks_of(info.nuid), sequence)
            if chunk is None:  # chunks expire before their record, and a deletion may be racing
                return None
            content.write(key.cipher.decrypt(chunk.data))
            sequence = chunk.seq
        return key.unseal(label), content.getvalue()

    async def delete(self, workspace: str, object_id: str | None) -> None:
        if object_id and _ID.fullmatch(object_id):
            name, purge = _name(workspace, object_id), f"STREAM.PURGE.{self._stream}"
            parts = self._record_of(name), self._chunks_of(_nuid(workspace, name))
            await asyncio.gather(*(self._broker.api(purge, {"filter": each}) for each in parts))

    async def _require_room(self, workspace: str, is_replacement: bool) -> None:
        stored_bytes = (await self._broker.api(f"STREAM.INFO.{self._stream}"))["state"]["bytes"]
        # While the whole bucket is within one workspace's cap, nothing needs counting.
        may_be_full = stored_bytes > MAX_WORKSPACE_BYTES and not is_replacement
        if may_be_full and await self._is_full(workspace):
            cap = f"{MAX_WORKSPACE_BYTES / 1024**3:g} GiB"
            message = f"The workspace has reached its cap of {cap} of stored {self._bucket}."
            raise Refusal("too_many_requests", message)
        if stored_bytes > MAX_STORED_BYTES:
            raise Refusal("too_many_requests", f"The store of waiting {self._bucket} is full.")

    async def _is_full(self, workspace: str) -> bool:
        if monotonic() < self._full_until.get(workspace, 0):
            return True
        counts = await self._broker.counts(self._stream, self._chunks_of(f"{workspace}.*"))
        if is_full := sum(counts.values()) * CHUNK_BYTES >= MAX_WORKSPACE_BYTES:
            self._full_until[workspace] = monotonic() + FULL_TRUSTED_S
        return is_full

    def _chunks_of(self, nuid: str) -> str:
        return f"$O.{self._bucket}.C.{nuid}"

    def _record_of(self, name: str) -> str:
        return f"$O.{self._bucket}.M.{_base64(name.encode())}"


def _name(workspace: str, object_id: str) -> str:
    # Knowing an id may be enough to use a file, so a list of names must not give it away.
    return f"{workspace}/{digest(object_id)}"


def _nuid(workspace: str, name: str) -> str:
    # It ends the subject of the chunks, so the server can count one workspace's.
    return f"{workspace}.{_base64(name.encode())}"


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode()


async def _chunks(pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    pending = bytearray()
    async for piece in pieces:
        pending += piece
        while len(pending) >= CHUNK_BYTES:
            yield bytes(pending[:CHUNK_BYTES])
            del pending[:CHUNK_BYTES]
    if pending:
        yield bytes(pending)
