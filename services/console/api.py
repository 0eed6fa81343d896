"""The HTTP API, called within the process with the visitor's token. It makes every decision."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any, NamedTuple, cast
from urllib.parse import quote, urlencode

import msgspec
from litestar.types import ASGIApp

from domain.errors import Failure, Refusal
from services.contracts.inbound import Inbound
from services.contracts.resources import MOST_NAMED, Error, Names


class Declined(Refusal):
    def __init__(self, status: int, failure: Failure) -> None:
        super().__init__(failure.code, failure.message)
        self.status = status


class Opened(NamedTuple):
    headers: dict[str, str]
    pieces: AsyncIterator[bytes]

    async def read[Answer](self, kind: type[Answer]) -> Answer:
        return msgspec.json.decode(b"".join([piece async for piece in self.pieces]), type=kind)


def url(path: str, /, **query: object) -> str:
    """Whatever is None or empty is left out."""
    given = {
        name.removesuffix("_"): value.isoformat() if isinstance(value, datetime) else value
        for name, value in query.items()
        if value not in (None, "", [])
    }
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def segment(id_: str) -> str:
    if not id_:  # which would lead to another route
        raise Refusal("not_found", "The address has no id.")
    return quote(id_, safe="").replace(".", "%2E")


class Api:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token

    async def get[Answer](self, kind: type[Answer], path: str, /, **query: object) -> Answer:
        return await self.call(kind, "GET", url(path, **query))

    async def find[Answer](
        self, kind: type[Answer], path: str, /, **query: object
    ) -> Answer | None:
        try:
            return await self.get(kind, path, **query)
        except Declined as declined:
            if declined.failure.code != "not_found":
                raise
        return None

    async def post_event(self, event: Inbound) -> None:
        await self.call(object, "POST", "/events?wait=true&until=accepted", event)

    async def names(
        self, users: Iterable[str | None] = (), departments: Iterable[str | None] = ()
    ) -> Names:
        user_ids, department_ids = (
            [*filter(None, dict.fromkeys(ids))][:MOST_NAMED] for ids in (users, departments)
        )
        return await self.get(Names, "/api/v1/names", userId=user_ids, departmentId=department_ids)

    async def call[Answer](
        self,
        kind: type[Answer],
        method: str,
        target: str,
        body: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> Answer:
        async with self.open(method, target, body, headers) as opened:
            return await opened.read(kind)

    @asynccontextmanager
    async def open(
        self,
        method: str,
        target: str,
        body: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> AsyncIterator[Opened]:
        # Not httpx's transport for ASGI, which gives a stream only once that has ended.
        path, _, query = target.encode().partition(b"?")
        given = {"authorization": f"Bearer {self._token}", **(headers or {})}
        scope: Any = {"type": "http", "method": method, "raw_path": path, "query_string": query}
        scope["headers"] = [(name.encode(), value.encode()) for name, value in given.items()]
        inward, outward = asyncio.Queue[Any](), asyncio.Queue[Any](1)
        inward.put_nowait({"type": "http.request", "body": msgspec.json.encode(body)})

        async def serve() -> None:
            try:
                await self._app(scope, inward.get, outward.put)
            except Exception as error:
                await outward.put(error)

        async def take() -> dict[str, Any]:
            if isinstance(message := await outward.get(), Exception):
                raise message
            return cast("dict[str, Any]", message)

        async def pieces() -> AsyncIterator[bytes]:
            while (message := await take()).get("more_body"):
                yield message["body"]
            yield message["body"]

        serving = asyncio.create_task(serve())
        try:
            start = await take()
            opened = Opened({k.decode(): v.decode() for k, v in start["headers"]}, pieces())
            if start["status"] >= 400:
                raise Declined(start["status"], (await opened.read(Error)).error)
            yield opened
        finally:
            serving.cancel()
