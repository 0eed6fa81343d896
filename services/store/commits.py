"""The stored form of events: commits, each naming the one before it on its subject."""

import hashlib
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from domain.base import Address, Event, Recorded
from services.store.broker import StoredMessage

MAX_EVENTS = 1024  # for life: stored positions count in it
MAX_BYTES = 960 * 1024


class Commit[Item](Struct, frozen=True, rename="camel"):
    format: Literal[1]
    id: str
    workspace: str
    key: str
    number: int  # 1, 2, 3... on its subject
    previous_sequence: int
    previous_hash: str | None
    events: list[Item]


class _Linked(Struct, rename="camel"):
    previous_sequence: int


def previous_of(message: StoredMessage) -> int:
    return msgspec.json.decode(message.data, type=_Linked).previous_sequence


def hash_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def decoder_of(events: Any) -> msgspec.json.Decoder[Commit[Event]]:
    return msgspec.json.Decoder(Commit[events])


def recorded(address: Address, sequence: int, events: Sequence[Event]) -> list[Recorded[Event]]:
    first = sequence * MAX_EVENTS
    return [Recorded(address, first + index, event) for index, event in enumerate(events)]


def events_in(
    decoder: msgspec.json.Decoder[Commit[Event]], message: StoredMessage
) -> list[Recorded[Event]]:
    commit = decoder.decode(message.data)
    return recorded(Address(commit.workspace, commit.key), message.seq, commit.events)


def position_after(sequence: int) -> int:
    """Above that of any event up to this commit, and not above that of any later one."""
    return (sequence + 1) * MAX_EVENTS


def sequence_of(position: int) -> int:
    return position // MAX_EVENTS
