"""Events that were rejected and chunks that failed: listing them, and sending them again."""

from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import msgspec

from domain.base import Address
from domain.errors import Failure, Refusal
from services.calls.chunks import Chunks, Place
from services.contracts.decoding import decode_json
from services.contracts.inbound import WORKSPACE_ID
from services.settings.config import Config
from services.store import inbox
from services.store.broker import Broker
from services.store.inbox import ERROR_HEADER, Delivery
from services.store.store import Store

STREAM = "DEAD_LETTERS"


class _Fields(msgspec.Struct, rename="camel"):
    """What can be shown of a letter, which may be anything. None of it is personal text."""

    type: object = None
    id: object = None
    user_id: object = None


class _FailedChunk(msgspec.Struct, rename="camel"):
    meeting_id: str
    user_id: str
    start: float
    end: float
    audio_id: str


class Letter(NamedTuple):
    delivery: Delivery
    type: str
    event_id: str
    user_id: str
    error: Failure

    @property
    def is_chunk(self) -> bool:
        """By its header, for a rejected event may call itself anything."""
        return self.delivery.origin.kind == "chunk"


async def letters(broker: Broker, workspace: str | None) -> AsyncIterator[Letter]:
    """Those that are there now, oldest first. One that is sent again may come back meanwhile."""
    end, sequence = (await broker.last_sequences(STREAM))[STREAM], 0
    while (message := await broker.next(STREAM, f"ai.dead.{workspace or '*'}", sequence)) and (
        (sequence := message.seq) <= end
    ):
        fields, error = _Fields(), Failure("internal_error", "It has no cause on record.")
        with suppress(Refusal):
            fields = decode_json(msgspec.json.Decoder(_Fields), message.data)
        with suppress(KeyError, msgspec.DecodeError):
            error = msgspec.json.decode(message.headers[ERROR_HEADER], type=Failure)
        names = [each if isinstance(each, str) else "" for each in msgspec.structs.astuple(fields)]
        yield Letter(inbox.stored_delivery(message), names[0], names[1], names[2], error)


async def send_again(store: Store, config: Config, letter: Letter) -> None:
    """It leaves the dead letters once it is taken. If it fails again, it is a new one."""
    delivery = letter.delivery
    if not WORKSPACE_ID.fullmatch(workspace := delivery.workspace):
        raise Refusal("invalid_event", "Its subject names no workspace.")
    if delivery.origin.kind == "extraction":
        raise Refusal("invalid_event", "It only tells of a message that an extraction passed over.")
    if await _is_erased_since(store, Address(workspace, letter.user_id), delivery.at):
        raise Refusal("cancelled", "Its user has been erased since.")
    if letter.is_chunk:
        chunk = msgspec.json.decode(delivery.data, type=_FailedChunk)
        if (audio := await store.audio.get(workspace, chunk.audio_id)) is None:
            raise Refusal("not_found", "Its audio has expired, or it has been sent again already.")
        place = Place(chunk.meeting_id, chunk.user_id, chunk.start, chunk.end)
        await Chunks(store, config).take(workspace, place, audio[1])
    else:
        await inbox.post(store.broker, workspace, delivery.data, delivery.origin)
    await store.broker.delete(STREAM, delivery.sequence)


async def discard(store: Store, letter: Letter) -> None:
    if letter.is_chunk:
        chunk = msgspec.json.decode(letter.delivery.data, type=_FailedChunk)
        await store.audio.delete(letter.delivery.workspace, chunk.audio_id)
    await store.broker.delete(STREAM, letter.delivery.sequence)


async def _is_erased_since(store: Store, user: Address, moment: datetime) -> bool:
    erasure = (await store.employees.latest(user)).state.erasure
    return erasure is not None and erasure.at >= moment
