"""The inbox: events on their way from a platform to the event router."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from time import monotonic
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from nats.aio.msg import Msg

from domain.errors import Failure, Unavailable
from services.contracts.internal import Origin
from services.store.broker import Broker, StoredMessage, digest

ORIGIN_HEADER = "Letopis-Origin"
ERROR_HEADER = "Letopis-Error"


class Delivery(NamedTuple):
    sequence: int
    at: datetime
    workspace: str
    origin: Origin
    data: bytes

    @property
    def id(self) -> str:
        """The same for each delivery of one message."""
        return f"{self.sequence}@{self.at.timestamp():.0f}"


async def post(broker: Broker, workspace: str, data: bytes, origin: Origin) -> None:
    await broker.publish(f"ai.in.{workspace}", data, _header_of(origin))


async def until_taken(broker: Broker, workspace: str, patience_s: float) -> None:
    """Returns once each event that the workspace has published so far is applied or rejected."""
    subject, began = f"inbox.*.{workspace}", monotonic()
    newest = await broker.last("INBOX", subject)
    while (
        newest and (oldest := await broker.next("INBOX", subject, 0)) and oldest.seq <= newest.seq
    ):
        if (waited_s := monotonic() - began) > patience_s:
            raise Unavailable("The workspace's events are waiting. Is an event router running?")
        await asyncio.sleep(0.002 + waited_s / 2)


async def depths(broker: Broker, partition: int | str = "*", workspace: str = "*") -> Counter[str]:
    found = await broker.counts("INBOX", f"inbox.{partition}.{workspace}")
    return Counter({subject.rpartition(".")[2]: count for subject, count in found.items()})


async def next_of(broker: Broker, partition: int, workspace: str, after: int) -> Delivery | None:
    """Without a consumer. It stays in the inbox until it is removed."""
    message = await broker.next("INBOX", f"inbox.{partition}.{workspace}", after)
    return stored_delivery(message) if message else None


def delivery_of(message: Msg) -> Delivery:
    metadata, workspace = message.metadata, message.subject.rpartition(".")[2]
    origin = _origin_in(message.headers or {})
    return Delivery(metadata.sequence.stream, metadata.timestamp, workspace, origin, message.data)


def stored_delivery(message: StoredMessage) -> Delivery:
    at, workspace = msgspec.convert(message.time, datetime), message.subject.rpartition(".")[2]
    return Delivery(message.seq, at, workspace, _origin_in(message.headers), message.data)


async def dead_letter(
    broker: Broker,
    workspace: str,
    id: str,
    data: bytes,
    error: Failure,
    origin: Origin,
) -> None:
    """With its origin, so that a user's event is never sent again as the platform's."""
    shown = replace(error, message=error.message[:1000])
    headers = {"Nats-Msg-Id": digest(id), ERROR_HEADER: msgspec.json.encode(shown).decode()}
    headers |= _header_of(replace(origin, waiter=None))
    await broker.publish(f"ai.dead.{workspace}", data, headers)


def _header_of(origin: Origin) -> dict[str, str]:
    # In Base64, as a user id may hold anything and a header may not.
    return {ORIGIN_HEADER: msgspec.to_builtins(msgspec.msgpack.encode(origin))}


def _origin_in(headers: Mapping[str, str]) -> Origin:
    if header := headers.get(ORIGIN_HEADER):
        # One that is not ours counts for nothing: whoever can publish to NATS is the platform.
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.msgpack.decode(msgspec.convert(header, bytes), type=Origin)
    return Origin()
