"""What a router and a worker say to each other, on core NATS.

The router publishes a `Call` on the model's subject. One worker answers on its reply subject:
with `Busy`, or with frames numbered from 0 that close with an `End` or a `Failure`. Core NATS may
drop a message, and the numbers show when it has.

Each frame has a reply subject of its own, where an empty message stops the call. The router sends
one when it gives up, and if the router has died, the server sends its "no responders" there.

A large call goes in slices. After each full one the worker asks for `More`, which the router sends
to that subject.
"""

import hashlib
import secrets

import msgspec

from domain.base import Value
from domain.dialogue.draft import Delta
from domain.dialogue.turns import Prompt
from services.contracts.internal import RegistryName
from services.providers.base import Fault

OFFERS = {"llm": "llm", "asr": "transcription"}
QUEUE_GROUP = "clients"
STOP_PREFIX = "client.stop."
HEARTBEAT_S = 1
SILENCE_S = 5
SLICE_BYTES = 512 * 1024  # in base64 it fits 1 MiB, the smallest payload limit that we accept


def model_subject(model: str, registry: RegistryName = "llm") -> str:
    """A model's name may hold dots and spaces, which a subject's token may not."""
    return f"client.{OFFERS[registry]}.{hashlib.sha256(model.encode()).hexdigest()[:32]}"


def slices(call: bytes) -> list[bytes]:
    padded = call + b" " * (len(call) % SLICE_BYTES == 0)  # the last is neither full nor empty
    return [padded[at : at + SLICE_BYTES] for at in range(0, len(padded), SLICE_BYTES)]


def new_reply_subject() -> str:
    return f"client.reply.{secrets.token_hex(16)}"


def new_stop_subject() -> str:
    return STOP_PREFIX + secrets.token_hex(16)


class Call(Value, frozen=True):
    prompt: Prompt


class Frame(Value, frozen=True, tag_field="type"):
    number: int


class Busy(Frame, frozen=True, tag="busy"):
    pass


class Heartbeat(Frame, frozen=True, tag="heartbeat"):
    pass


class More(Frame, frozen=True, tag="more"):
    pass


class Output(Frame, frozen=True, tag="output"):
    delta: Delta


class Slice(Frame, frozen=True, tag="slice"):
    """A part of the JSON of a delta that is too large for one message."""

    data: bytes
    is_last: bool


class End(Frame, frozen=True, tag="end"):
    pass


class Failure(Frame, frozen=True, tag="failure"):
    message: str
    fault: Fault
    retry_after_s: float = 0


AnyFrame = Busy | Heartbeat | More | Output | Slice | End | Failure
FRAMES: msgspec.json.Decoder[AnyFrame] = msgspec.json.Decoder(AnyFrame)
