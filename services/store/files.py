"""Uploaded files, which wait to be imported."""

import asyncio
from collections.abc import AsyncIterable
from dataclasses import dataclass, field

import msgspec

from domain.dialogue.turns import as_data
from domain.errors import Refusal
from services.store.broker import Broker
from services.store.keyring import Keyring
from services.store.objects import Objects, Stored

MAX_UPLOADS = 128
UPLOAD_TIMEOUT_S = 600


@dataclass(frozen=True)
class File:
    owner_id: str | None
    name: str = field(repr=False)
    data: bytes = field(repr=False)


class Files:
    def __init__(self, broker: Broker, keyring: Keyring) -> None:
        self._objects = Objects(broker, keyring, "files")
        self._keyring = keyring
        self._uploads = asyncio.Semaphore(MAX_UPLOADS)

    async def put(
        self,
        workspace: str,
        name: str,
        content: AsyncIterable[bytes],
        *,
        owner_id: str | None,
        uploader_id: str,
    ) -> Stored:
        if self._uploads.locked():
            raise Refusal("too_many_requests", "Too many files are being uploaded at once.")
        async with self._uploads:
            key = await self._keyring.key_of(workspace, owner_id or uploader_id)
            return await self._objects.put(
                workspace, key, _in_time(content), as_data((owner_id, name))
            )

    async def get(self, workspace: str, file_id: str) -> File | None:
        if (found := await self._objects.get(workspace, file_id)) is None:
            return None
        owner_id, name = msgspec.json.decode(found[0])
        return File(owner_id, name, found[1])

    async def delete(self, workspace: str, file_id: str) -> None:
        await self._objects.delete(workspace, file_id)


async def _in_time(content: AsyncIterable[bytes]) -> AsyncIterable[bytes]:
    """A stalled sender gives up its place."""
    pieces, until = aiter(content), asyncio.get_running_loop().time() + UPLOAD_TIMEOUT_S
    while True:
        try:
            async with asyncio.timeout_at(until):
                piece = await anext(pieces, None)
        except TimeoutError:
            message = f"The file did not arrive within {UPLOAD_TIMEOUT_S} seconds."
            raise Refusal("invalid_request", message) from None
        if piece is None:
            return
        yield piece
