"""What every aggregate is made of."""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct


class Value(Struct, frozen=True, rename="camel"):
    """Immutable data, stored as camelCase JSON."""


class Sealed(Value, frozen=True):
    """Personal text, encrypted under its owner's data key, and those of any whom it quotes."""

    owner: str
    keys: tuple[int, ...]
    data: bytes


class Cause(Value, frozen=True):
    """The inbound event behind a stored one."""

    type: str
    id: str
    digest: str  # tells a repeat from another event under the same id
    actor: str | None  # the bearer token's subject; None for an event published to NATS


class Event(Value, frozen=True, tag_field="type"):
    at: datetime


class CausedEvent(Event, frozen=True):
    cause: Cause


class Address(NamedTuple):
    """Names an aggregate among those of its kind. `key` is empty for the workspace's own."""

    workspace: str
    key: str = ""


class Recorded[E: Event](Struct, frozen=True):
    """An event as read back from a stream, where `position` orders it among all the others."""

    address: Address
    position: int
    event: E
