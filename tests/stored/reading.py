"""Reads all that is stored through the product's own types, and tells what it means."""

import json
from typing import get_args

import msgspec
from msgspec import Struct

from domain.base import Sealed
from domain.conversation.events import RequestAccepted
from domain.conversation.work import Proposal
from domain.dialogue.materials import About, Attachment, CallerPrompt, Passage
from domain.dialogue.turns import ToolCall
from domain.memory.facts import Change, Memory
from domain.memory.findings import Findings
from domain.translation.documents import Source
from services.contracts.outbound import DocumentCreated
from services.store.aggregates import EVENTS_BY_STREAM
from services.store.commits import decoder_of

# What a sealed field holds, by its name, and by its request's kind where that decides.
SEALED = {
    **dict.fromkeys(("text", "name", "personalContext", "note", "result", "summary"), str),
    "about": About,
    "attachments": list[Attachment],
    "changes": list[Change],
    "document": DocumentCreated,
    "materials of chat": list[Passage],
    "materials of completion": CallerPrompt,
    "materials of memory": CallerPrompt,
    "materials of translation": Source,
    "memory": Memory,
    "proposal": Proposal,
    "proposals": list[Proposal],
    "reply of chat": str,
    "reply of completion": str,
    "reply of memory": Findings,
    "reply of summary": str,
    "reply of transcription": str,
    "reply of translation": str,
    "toolCall": ToolCall,
    "toolCalls": list[ToolCall],
    "translations": dict[int, str | None],
}
EVENT_TYPES = {
    each.__struct_config__.tag for union in EVENTS_BY_STREAM.values() for each in get_args(union)
}


async def messages_of(broker, stream):
    found = []
    while message := await broker.next(stream, ">", found[-1].seq if found else 0):
        found.append(message)
    return found


async def commits_of(broker):
    """Each with its stream and its message."""
    found = []
    for stream, events in EVENTS_BY_STREAM.items():
        decoder, messages = decoder_of(events), await messages_of(broker, stream)
        found += [(stream, message, decoder.decode(message.data)) for message in messages]
    return found


def losses(old, new, path):
    """Where `new` lacks or alters something of `old`. Its objects may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            if name in new:
                yield from losses(value, new[name], f"{path}.{name}")
            else:
                yield f"{path}.{name} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from losses(*pair, f"{path}[{index}]")
    elif (type(old), old) != (type(new), new):
        yield f"{path} was {old!r:.200}, and is {new!r:.200}"


class Reading:
    """Spells out the defaults that the stored form omits, since a changed one alters the past."""

    def __init__(self, keyring):
        self.meanings = {}  # of each commit, by its stream and sequence
        self.lost = []  # stored fields that did not survive decoding
        self.opened = set()  # keys of SEALED
        self.erased = []  # the sealed values that no key opens
        self._keyring = keyring
        self._kinds = {}

    @classmethod
    async def of(cls, store):
        reading = cls(store.keyring)
        for stream, message, commit in await commits_of(store.broker):
            place = f"{stream} {message.seq}"
            reading._compare(message.data, commit, place)
            events = [await reading._event(each, place) for each in commit.events]
            reading.meanings[place] = {"subject": message.subject, "events": events}
        return reading

    def _compare(self, stored, decoded, place):
        self.lost += losses(json.loads(stored), json.loads(msgspec.json.encode(decoded)), place)

    async def _event(self, event, place):
        if isinstance(event, RequestAccepted):
            request_id = event.question.request_id
            self._kinds[request_id] = event.question.kind
        else:
            request_id = getattr(event, "request_id", None)
        fields = await self._spelt(event, "", self._kinds.get(request_id), place)
        return {"type": event.__struct_config__.tag} | fields

    async def _spelt(self, value, name, kind, place):
        if isinstance(value, Sealed):
            return await self._open(value, name if name in SEALED else f"{name} of {kind}", place)
        if isinstance(value, Struct):
            fields = zip(
                value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True
            )
            return {name: await self._spelt(each, name, kind, place) for name, each in fields}
        if isinstance(value, list | tuple):
            return [await self._spelt(each, name, kind, place) for each in value]
        return json.loads(msgspec.json.encode(value))

    async def _open(self, sealed, shape, place):
        assert shape in SEALED, f"Add the type of the sealed `{shape}` to SEALED in {__name__}."
        whose = {"owner": sealed.owner, "keys": list(sealed.keys)}
        if not await self._keyring.can_open(sealed):
            self.erased.append(sealed)
            return whose | {"erased": True}
        self.opened.add(shape)
        value = text = await self._keyring.open(sealed)
        if SEALED[shape] is not str:
            value = msgspec.json.decode(text, type=SEALED[shape])
            self._compare(text, value, f"{place}, sealed {shape}")
        return whose | {"erased": False, "opened": await self._spelt(value, "", None, place)}


def types_in(meanings):
    return {event["type"] for commit in meanings.values() for event in commit["events"]}
