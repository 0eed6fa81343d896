"""Who is calling, and what a route has at hand."""

import asyncio
import re
from collections.abc import Awaitable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from eventsourcing.application import LRUCache
from litestar import Request
from litestar.connection import ASGIConnection
from litestar.di import NamedDependency
from litestar.exceptions import HTTPException
from litestar.params import PathParameter, QueryParameter, SkipValidation

from domain.base import Address, Sealed
from domain.conversation.events import Question
from domain.errors import Refusal
from projections.rows import Paging
from services.api.inbox_limit import InboxLimit
from services.api.readers import Readers
from services.api.replays import Replays
from services.api.waiters import Waiters
from services.calls.opening import open_request
from services.calls.settlement import Settlement
from services.contracts.decoding import decode_json
from services.contracts.inbound import read_time
from services.contracts.resources import Items
from services.contracts.tokens import OVERSEERS, Caller, Permission, read_token
from services.settings.config import Config
from services.store.store import Store
from services.telemetry import name_in_logs, report

HttpRequest = Request[Any, Any, Any]

REMEMBERED_QUESTIONS = 4000


class Backend:
    def __init__(self, store: Store, config: Config, secret: str) -> None:
        self.store = store
        self.config = config
        self.secret = secret
        self.levels = config.llm.levels()
        self.settlement = Settlement(store, config.billing)
        self.inbox_limit = InboxLimit(store.broker, config.limits.inbox)
        self.replays = Replays()
        self.waiters = Waiters(store, config.llm.deadline_seconds)
        self.readers = Readers(store, self.waiters)
        # Where each of the latest questions posted here went, by workspace and id.
        self.posted_to: LRUCache[tuple[str, str], str] = LRUCache(REMEMBERED_QUESTIONS)
        self._tasks: set[asyncio.Task[None]] = set()

    def in_background(self, work: Awaitable[None]) -> None:
        """For what must go on after its caller has left."""

        async def run() -> None:
            try:
                await work
            except Exception as error:
                report("Work left by an HTTP request failed", error)

        self._tasks.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._tasks.discard)


@dataclass(frozen=True)
class _Session:
    backend: Backend
    caller: Caller

    @property
    def store(self) -> Store:
        return self.backend.store

    @property
    def workspace(self) -> str:
        return self.caller.workspace

    def require(self, *any_of: Permission) -> None:
        if not self.caller.has(*any_of):
            raise Refusal("forbidden", f"This needs the permission {' or '.join(any_of)}.")

    def may_read_text_of(self, user_id: str) -> bool:
        return user_id == self.caller.user_id or self.caller.has("platform")

    async def open(self, question: Question, materials: Sealed | None = None) -> None:
        name_in_logs(workspace=self.workspace, requestId=question.request_id)
        await self.store.jobs.require_room(
            self.workspace, question, self.backend.config.limits.backlog
        )
        await open_request(self.store, self.workspace, question, materials)

    def acting_for(self, user_id: str | None) -> Address:
        if user_id not in (None, self.caller.user_id):
            self.require("platform")
        return Address(self.workspace, user_id or self.caller.user_id)

    def reader(self, acting_for: str | None = None) -> str | None:
        """Whose right to a text counts. None is the platform, which may read them all."""
        return acting_for if self.caller.has("platform") else self.caller.user_id

    def user_filter(self, asked: str | None) -> str | None:
        """Whose records a list may show: anyone's to an overseer, else the caller's own."""
        if asked not in (None, self.caller.user_id):
            self.require(*OVERSEERS)
        return asked if self.caller.has(*OVERSEERS) else self.caller.user_id


def authenticate(request: ASGIConnection[Any, Any, Any, Any]) -> _Session:
    backend: Backend = request.app.state.backend
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Refusal("unauthorized", "Expected the header `Authorization: Bearer <token>`.")
    return _Session(backend, read_token(backend.secret, token.strip()))


async def read_body(request: HttpRequest, limit_bytes: int) -> bytes:
    try:
        return await request.body()
    except HTTPException as error:
        if error.status_code == 413:
            raise Refusal("too_large", f"The limit of a body is {limit_bytes} bytes.") from None
        raise Refusal("invalid_request", "The body did not arrive whole.") from None


async def read_json[Item](request: HttpRequest, kind: type[Item], limit_bytes: int) -> Item:
    body = await read_body(request, limit_bytes)
    return decode_json(msgspec.json.Decoder(kind), body, "invalid_request")


Session = NamedDependency[SkipValidation[_Session]]
Limit = Annotated[int, QueryParameter(ge=1, le=1000)]
Cursor = Annotated[str | None, QueryParameter(pattern=r"^[0-9]{1,18}$")]
Order = Annotated[Literal["oldest", "newest"], QueryParameter(description="Which come first")]
UserFilter = Annotated[str | None, QueryParameter(name="userId")]
UserInPath = Annotated[str, PathParameter(name="userId")]
At = Annotated[str | None, QueryParameter(description="RFC 3339; what happened then counts")]
From = Annotated[str | None, QueryParameter(name="from", description="RFC 3339; included")]
To = Annotated[str | None, QueryParameter(name="to", description="RFC 3339; excluded")]


def paging(limit: int, cursor: str | None) -> Paging:
    return Paging(limit, int(cursor) if cursor else None)


def items[Item](shown: list[Item], cursor: int | None) -> Items[Item]:
    return Items(shown, None if cursor is None else str(cursor))


def period(start: str | None, end: str | None) -> tuple[datetime | None, datetime | None]:
    return time_of("from", start), time_of("to", end)


def time_of(name: str, text: str | None) -> datetime | None:
    try:
        # In a query, an offset's unescaped `+` arrives as a space.
        return read_time(name, re.sub(r" (?=\d\d:\d\d$)", "+", text)) if text else None
    except ValueError as error:
        raise Refusal("invalid_request", str(error)) from None
