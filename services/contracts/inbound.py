"""The events that a platform sends."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, Literal, get_args
from zoneinfo import available_timezones

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from domain.errors import Refusal
from domain.ledger.state import END_OF_TIME, EPOCH
from domain.meetings.meeting import MAX_PARTICIPANTS
from services.contracts.decoding import TIME_HINTS, decode_json

MAX_EVENT_BYTES = 512 * 1024
MAX_TOKENS = 10**15
WORKSPACE_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")

Id = Annotated[str, Meta(min_length=1, max_length=200)]
Time = Annotated[datetime, Meta(tz=True)]
Label = Annotated[str, Meta(max_length=1000)]
Language = Annotated[str, Meta(max_length=64)]
Instructions = Annotated[str, Meta(max_length=32_000)]


def _in_utc(field: str, time: datetime) -> datetime:
    if not 1970 <= time.year < 9000:
        raise ValueError(f"Expected `{field}` in the years 1970 to 8999")
    return time.astimezone(UTC)


def read_time(name: str, text: str) -> datetime:
    """One that a person gave as a bound. Past the years that an event may name, all are alike."""
    try:
        time: datetime = msgspec.convert(text.strip(), Time)
    except msgspec.ValidationError:
        message = f"Expected `{name}` in RFC 3339 with an offset, as in 2026-08-01T00:00:00Z."
        raise ValueError(message) from None
    return min(max(time, EPOCH), END_OF_TIME).astimezone(UTC)


@cache
def _zones_by_lower_name() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


class Inbound(Struct, rename="camel", tag_field="type", kw_only=True, omit_defaults=True):
    id: Id
    at: Time | None = None

    def __post_init__(self) -> None:
        self.at = self.at and _in_utc("at", self.at)

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    def essence(self) -> object:
        """What must be equal for another event under this id to count as a repeat.

        Its digest is stored, so the order of the fields must stay.
        """
        return {name: value for name, value in msgspec.to_builtins(self).items() if name != "at"}

    def given(self, *fields: str) -> dict[str, Any]:
        """Those of these fields that the event carries, be it as null."""
        return {name: value for name in fields if (value := getattr(self, name)) is not UNSET}


class Passage(Struct):
    text: str
    title: str | None = None
    url: str | None = None


class Subtask(Struct):
    title: Label


class About(Struct):
    """What the thread discusses."""

    kind: Literal["issue", "document", "issue-draft"]
    id: Annotated[str, Meta(max_length=200)] | int | None = None
    title: Label | None = None
    body: str | UnsetType | None = UNSET
    subtasks: Annotated[list[Subtask | Label], Meta(max_length=1000)] | None = None


class Attachment(Struct, rename="camel"):
    """A file from `POST /api/v1/files`. One with no `fileId` is the platform's own affair."""

    file_id: Id | None = None
    name: Label | None = None


class MessagePosted(Inbound, tag="message.posted", kw_only=True):
    """A user wrote a message. Direct ones, and mentions in a channel, are answered."""

    user_id: Id
    conversation_id: Id
    kind: Literal["direct", "channel"]
    text: str
    message_id: Id | None = None
    thread_id: Id | None = None
    mentions_bot: bool | None = None
    space_id: Id | None = None
    level: Id | None = None
    language: Language | None = None
    passages: Annotated[list[Passage], Meta(max_length=1000)] | None = None
    about: About | None = None
    attachments: Annotated[list[Attachment | Id], Meta(max_length=100)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        # Some platforms give a thread's root its own id as the thread.
        if self.thread_id == self.own_message_id:
            self.thread_id = None

    def essence(self) -> object:
        # Not the passages, `about` or the files, which a platform may well fetch anew for a retry.
        place = self.conversation_id, self.kind, self.space_id, self.thread_id, self.own_message_id
        return self.user_id, place, self.asks, self.level, self.language, self.text

    @property
    def own_message_id(self) -> str:
        return self.message_id or self.id

    @property
    def asks(self) -> bool:
        return self.kind == "direct" or bool(self.mentions_bot)


class MessageEdited(Inbound, tag="message.edited", kw_only=True):
    conversation_id: Id
    message_id: Id
    text: str
    thread_id: Id | None = None


class MessageDeleted(Inbound, tag="message.deleted", kw_only=True):
    conversation_id: Id
    message_id: Id
    thread_id: Id | None = None


class ReplyDelivered(Inbound, tag="reply.delivered", kw_only=True):
    """The platform's id for a reply that it has posted."""

    request_id: Id
    message_id: Id


class RequestCancelled(Inbound, tag="request.cancelled", kw_only=True):
    request_id: Id


class ProposalResolved(Inbound, tag="proposal.resolved", kw_only=True):
    request_id: Id
    proposal_id: Id
    applied: bool


class UserUpdated(Inbound, tag="user.updated", kw_only=True):
    user_id: Id
    name: Label | UnsetType | None = UNSET
    department_id: Id | UnsetType | None = UNSET


class DepartmentUpdated(Inbound, tag="department.updated", kw_only=True):
    department_id: Id
    name: Label | UnsetType | None = UNSET
    parent_id: Id | UnsetType | None = UNSET


class MemoryCleared(Inbound, tag="memory.cleared", kw_only=True):
    user_id: Id


class UserErased(Inbound, tag="user.erased", kw_only=True):
    user_id: Id


class PreferenceChanged(Inbound, tag="preference.changed", kw_only=True):
    user_id: Id
    personal_context: Instructions | UnsetType | None = UNSET
    language: Language | UnsetType | None = UNSET
    memory_enabled: bool | UnsetType | None = UNSET


class SettingsChanged(Inbound, tag="settings.changed", kw_only=True):
    """The settings of a space or, without `spaceId`, of the workspace."""

    space_id: Id | None = None
    level: Id | UnsetType | None = UNSET
    max_level: Id | UnsetType | None = UNSET
    asr_level: Id | UnsetType | None = UNSET
    language: Language | UnsetType | None = UNSET
    shared_prompt: Instructions | UnsetType | None = UNSET
    time_zone: Id | UnsetType | None = UNSET
    meeting_summary: bool | UnsetType | None = UNSET
    folders: Annotated[tuple[Id, ...], Meta(max_length=500)] | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.time_zone, str):
            self.time_zone = _zones_by_lower_name().get(self.time_zone.strip().lower())
            if self.time_zone is None:
                raise ValueError("Expected `timeZone` to be an IANA name, such as Europe/Berlin")


class SubscriptionChanged(Inbound, tag="subscription.changed", kw_only=True):
    """A `tokenLimit` of null is unlimited, and 0 allows purchased tokens only."""

    period_start: Time
    token_limit: Annotated[int, Meta(ge=0, le=MAX_TOKENS)] | None
    period_end: Time | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        super().__post_init__()
        self.period_start = _in_utc("periodStart", self.period_start)
        if isinstance(self.period_end, datetime):
            self.period_end = _in_utc("periodEnd", self.period_end)
            if self.period_end <= self.period_start:
                raise ValueError("Expected `periodEnd` to be after `periodStart`")


class TokensPurchased(Inbound, tag="tokens.purchased", kw_only=True):
    tokens: Annotated[int, Meta(ge=1, le=MAX_TOKENS)]


class ChargeRefunded(Inbound, tag="charge.refunded", kw_only=True):
    """The `reason` goes into the ledger, unsealed and for good."""

    charge_id: Id
    reason: Label


class MeetingChanged(Inbound, kw_only=True):
    meeting_id: Id
    space_id: Id | None = None
    language: Language | None = None
    participants: Annotated[list[Id], Meta(max_length=MAX_PARTICIPANTS)] | None = None
    meeting_summary: bool | None = None


class MeetingStarted(MeetingChanged, tag="meeting.started", kw_only=True):
    """A meeting that has finished goes on again."""


class MeetingFinished(MeetingChanged, tag="meeting.finished", kw_only=True):
    """Late chunks are still taken."""


InboundEvent = (
    MessagePosted
    | MessageEdited
    | MessageDeleted
    | ReplyDelivered
    | RequestCancelled
    | ProposalResolved
    | UserUpdated
    | DepartmentUpdated
    | MemoryCleared
    | UserErased
    | PreferenceChanged
    | SettingsChanged
    | SubscriptionChanged
    | TokensPurchased
    | ChargeRefunded
    | MeetingStarted
    | MeetingFinished
)
_EVENT: msgspec.json.Decoder[InboundEvent] = msgspec.json.Decoder(InboundEvent)
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_WHOLE_NUMBER = re.compile(rb'([0-9]+)\.0|"(0|[1-9][0-9]*)"')
_TYPES = ", ".join(each.__struct_config__.tag for each in get_args(InboundEvent))
_HINTS = {
    "`$.type`": f" Types: {_TYPES}.",
    "`$.kind`": " Kinds: direct, channel.",
    "`$.about.kind`": " Kinds: issue, document, issue-draft.",
    **TIME_HINTS,
}


class _Identified(Struct):
    id: Id


def decode_event(data: bytes) -> InboundEvent:
    if len(data) > MAX_EVENT_BYTES:
        message = f"The event takes {len(data)} bytes, and the limit is {MAX_EVENT_BYTES}."
        raise Refusal("too_large", message)
    try:
        return decode_json(_EVENT, data, hints=_HINTS)
    except Refusal:
        return decode_json(_EVENT, _tidied(data), hints=_HINTS)


def _tidied(data: bytes, *, is_nested: bool = False) -> bytes:
    """Mends the spellings that have one meaning only, such as `Direct`, `500.0` and `"500"`."""
    fields = decode_json(_FIELDS, data)
    for name in fields.keys() & {"type", "kind"}:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            word = msgspec.json.decode(fields[name], type=str).strip().lower()
            word = word.replace("_", "-") if is_nested else word
            fields[name] = msgspec.Raw(msgspec.json.encode(word))
    if bytes(fields.get("about", b"")).startswith(b"{") and not is_nested:
        fields["about"] = msgspec.Raw(_tidied(bytes(fields["about"]), is_nested=True))
    for name in fields.keys() & {"tokens", "tokenLimit"}:
        if whole := _WHOLE_NUMBER.fullmatch(bytes(fields[name])):
            fields[name] = msgspec.Raw(whole[1] or whole[2])
    return msgspec.json.encode(fields)


def id_of(data: bytes) -> str | None:
    """The id of an event that may be unusable otherwise."""
    try:
        return decode_json(msgspec.json.Decoder(_Identified), data).id
    except Refusal:
        return None
