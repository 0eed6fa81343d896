"""What the HTTP API answers with."""

from datetime import datetime
from typing import Any, Literal
from urllib.parse import quote

import msgspec
from msgspec import Struct

from domain.dialogue.materials import Attachment
from domain.errors import Failure
from domain.ledger.events import Charged, Refunded

EXCERPT_CHARACTERS = 160
MOST_NAMED = 200  # ids in one query


def excerpt(text: str) -> str:
    start = " ".join(text[: 2 * EXCERPT_CHARACTERS].split())
    is_whole = len(start) <= EXCERPT_CHARACTERS and len(text) <= 2 * EXCERPT_CHARACTERS
    return start if is_whole else f"{start[: EXCERPT_CHARACTERS - 1].rstrip()}…"


class Resource(Struct, rename="camel"):
    pass


class Error(Resource):
    error: Failure


class Items[Item](Resource):
    items: list[Item]
    next: str | None


class Level(Resource, omit_defaults=True):
    """`mock` is there where only the mock provider serves it."""

    level: str
    order: int
    label: str
    token_multiplier: float
    mock: bool = False


class Reply(Resource, omit_defaults=True):
    text: str
    proposals: list[dict[str, Any]]
    cut_off: bool = False


class Links(Resource):
    """The paths of a request's timeline and of its charges."""

    timeline: str
    charges: str

    @classmethod
    def of(cls, request_id: str) -> Links:
        name = quote(request_id, safe="")
        return cls(f"/api/v1/requests/{name}/events", f"/api/v1/charges?requestId={name}")


class AIRequest(Resource):
    id: str
    kind: str
    user_id: str
    conversation_id: str | None
    thread_id: str | None
    message_id: str | None  # of a chat's question
    meeting_id: str | None
    status: Literal["processing", "done", "failed", "cancelled"]
    level: str
    provider_id: str
    model: str
    prompt_tokens: int
    completion_tokens: int
    billed_tokens: int
    reply: Reply | None
    error: Failure | None
    created_at: datetime
    finished_at: datetime | None
    links: Links


class Step(Resource, omit_defaults=True):
    """One event on a request's timeline. `arguments` and `result` are text: not all may see it."""

    type: str
    at: datetime
    call_id: str | None = None
    tokens: int | None = None
    error: Failure | None = None
    retry_at: datetime | None = None
    provider_id: str | None = None
    reason: str | None = None
    tool_call_id: str | None = None
    tool: str | None = None
    arguments: str | None = None
    ok: bool | None = None
    result: str | None = None
    document_id: str | None = None


class Chat(Resource):
    conversation_id: str
    title: str
    at: datetime  # of the user's last message


class Names(Resource):
    """By id. One that has no name, or is not the caller's to know, is left out."""

    users: dict[str, str]
    departments: dict[str, str]


class Message(Resource):
    message_id: str | None
    request_id: str | None
    thread_id: str | None
    thread_size: int  # the messages in the thread that has grown from it
    role: Literal["user", "assistant"]
    user_id: str
    text: str
    at: datetime
    edited_at: datetime | None
    attachments: list[Attachment]
    proposals: list[dict[str, Any]]  # each with `applied`, which is null until it is resolved


class Settings(Resource):
    """For a space, `inherited` names the fields whose values are the workspace's."""

    level: str | None
    max_level: str | None
    asr_level: str | None
    language: str | None
    shared_prompt: str | None
    time_zone: str | None
    meeting_summary: bool | None
    folders: list[str] | None
    inherited: list[str]


class Preferences(Resource):
    personal_context: str | None
    language: str | None
    memory_enabled: bool


class Refund(Resource):
    id: str  # of the event that asked for it
    at: datetime
    charge_id: str
    reason: str
    actor: str | None
    tokens: int
    to_plan: int
    to_balance: int

    @classmethod
    def of(cls, entry: Refunded) -> Refund:
        return cls(
            id=entry.cause.id,
            at=entry.at,
            charge_id=entry.charge.id,
            reason=entry.reason,
            actor=entry.cause.actor,
            tokens=entry.charge.billed_tokens,
            to_plan=entry.to_plan,
            to_balance=entry.to_balance,
        )


class Charge(Resource, omit_defaults=True):
    id: str
    at: datetime
    request_id: str
    user_id: str
    department_id: str | None
    reason: str
    provider_id: str
    model: str
    level: str
    client_id: str | None
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    estimated: bool
    token_multiplier: float
    billed_tokens: int
    from_plan: int
    from_balance: int
    overage: int
    links: Links
    duration_seconds: float | None = None
    refund: Refund | None = None

    @classmethod
    def of(cls, charged: Charged, refunded: Refunded | None = None) -> Charge:
        fields = msgspec.structs.asdict(charged)
        del fields["window"]
        fields["token_multiplier"] = float(charged.token_multiplier)
        fields["duration_seconds"] = charged.duration_seconds and float(charged.duration_seconds)
        refund = Refund.of(refunded) if refunded else None
        return cls(**fields, refund=refund, links=Links.of(charged.request_id))


class LedgerCommit(Resource):
    """`hash` is the SHA-256 of `raw` in UTF-8, and the other fields are read from `raw`."""

    sequence: int
    hash: str
    number: int
    previous_hash: str | None
    events: list[dict[str, Any]]
    raw: str


class LedgerPage(Items[LedgerCommit]):
    head: str | None


class Accepted(Resource):
    accepted: int


class EventResult(Resource, omit_defaults=True):
    """What became of an event. `request` is there for a question that was answered."""

    id: str
    status: Literal["applied", "failed"]
    request: AIRequest | None = None
    error: Failure | None = None


class EventResults(Resource, omit_defaults=True):
    """What became of each event of an array. `error` repeats the first failure among them."""

    items: list[EventResult]
    error: Failure | None = None


class Health(Resource):
    status: Literal["ok"] = "ok"
