"""The AsyncAPI document: what a platform sends and receives over NATS, made from the types."""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple, get_args

import msgspec
from litestar import get

from services.api.session import Session
from services.contracts.inbound import InboundEvent
from services.contracts.outbound import LiveText, Outbound


class _Channel(NamedTuple):
    action: str  # of Letopis
    description: str
    messages: list[type[msgspec.Struct]]


def _kinds_of(base: type[Outbound]) -> Iterator[type[Outbound]]:
    for kind in base.__subclasses__():
        yield from _kinds_of(kind) if kind.__subclasses__() else [kind]


_CHANNELS = {
    "in": _Channel(
        "receive",
        "Publish with JetStream, into the stream INBOX. An event that is sent again under its `id` "
        "changes nothing, and one that cannot be used yields `event.rejected`.",
        [*get_args(InboundEvent)],
    ),
    "out": _Channel(
        "send",
        "Pull from the durable consumer `platform` of the stream OUTBOX, and acknowledge. The NATS "
        "user `platform` finds it under the API prefix `outbox`. An event can come twice, under "
        "one `id`.",
        [*_kinds_of(Outbound)],
    ),
    "live": _Channel("send", "Core NATS: not stored, and pieces can be lost.", [LiveText]),
}


@get("/schema/asyncapi.json", include_in_schema=False)
async def get_asyncapi(session: Session) -> dict[str, Any]:
    return _document()


@cache
def _document() -> dict[str, Any]:
    kinds = [kind for channel in _CHANNELS.values() for kind in channel.messages]
    payloads, schemas = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    payload_of = dict(zip(kinds, payloads, strict=True))
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Letopis", "version": version("letopis")},
        "defaultContentType": "application/json",
        "channels": {
            name: {
                "address": f"ai.{name}.{{workspace}}",
                "description": channel.description,
                "parameters": {"workspace": {"description": "The workspace's id."}},
                "messages": {
                    kind.__name__: {
                        "name": kind.__struct_config__.tag or name,
                        "payload": payload_of[kind],
                    }
                    for kind in channel.messages
                },
            }
            for name, channel in _CHANNELS.items()
        },
        "operations": {
            name: {"action": channel.action, "channel": {"$ref": f"#/channels/{name}"}}
            for name, channel in _CHANNELS.items()
        },
        "components": {"schemas": schemas},
    }
