"""Who is looking, in which language and theme, and how a page reaches them."""

import asyncio
import hashlib
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from litestar import Request, Response
from litestar.di import NamedDependency
from litestar.params import SkipValidation
from litestar.types import ASGIApp

from domain.errors import Failure, Refusal
from services.console.api import Api, Declined
from services.console.rendering import LANGUAGES, templates
from services.contracts.sign_in import Codes
from services.contracts.tokens import Caller, read_token

HttpRequest = Request[Any, Any, Any]
Page = Response[str]
Text = Annotated[str, msgspec.Meta(min_length=1)]

THEMES = ("auto", "light", "dark")


class Site:
    def __init__(self, api: ASGIApp, secret: str) -> None:
        self.api = api
        self.secret = secret
        self.codes = Codes(secret)
        # A host's ports share their cookies, and each installation needs its own.
        self.cookie = f"letopis-{hashlib.sha256(secret.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class _Visit:
    request: HttpRequest
    caller: Caller
    api: Api

    async def page(self, template: str, declined: Declined | None = None, **values: object) -> Page:
        """`declined` is what became of the form that was sent from it."""
        failure, status = (declined.failure, declined.status) if declined else (None, 200)
        # A page of long replies takes a while, and other requests must go on.
        return await asyncio.to_thread(rendered, self.request, template, status, failure, **values)

    async def fragment(self, template: str, **values: object) -> str:
        return str((await self.page(template, None, **values)).content)


Visit = NamedDependency[SkipValidation[_Visit]]


async def signed_in(request: HttpRequest) -> _Visit:
    if (caller := caller_of(request)) is None:
        raise Refusal("unauthorized", "Sign in first.")
    site: Site = request.app.state.site
    return _Visit(request, caller, Api(site.api, request.cookies[site.cookie]))


def caller_of(request: HttpRequest) -> Caller | None:
    site: Site = request.app.state.site
    try:
        return read_token(site.secret, request.cookies.get(site.cookie, ""))
    except Refusal:
        return None


async def read_form[Form](request: HttpRequest, kind: type[Form]) -> Form:
    fields = {
        name: str(text).replace("\r\n", "\n") for name, text in (await request.form()).items()
    }
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal("invalid_request", f"{error}.") from None


def rendered(
    request: HttpRequest, template: str, status: int, failure: Failure | None, /, **values: object
) -> Page:
    theme = request.cookies.get("letopis-theme")
    html = (
        templates(_language_of(request))
        .get_template(f"{template}.html")
        .render(
            values,
            caller=caller_of(request),
            theme=theme if theme in THEMES else "auto",
            failure=failure,
            query=request.query_params,
            here=here(request) if request.method == "GET" else None,
        )
    )
    return Response(html, status_code=status, media_type="text/html")


def here(request: HttpRequest) -> str:
    return f"{request.scope['path']}?{request.scope['query_string'].decode()}".removesuffix("?")


def _language_of(request: HttpRequest) -> str:
    accepted = request.headers.get("accept-language", "").lower().split(",")
    wanted = [request.cookies.get("letopis-language"), *(each.strip()[:2] for each in accepted)]
    return next((each for each in wanted if each and each in LANGUAGES), LANGUAGES[0])


def see(target: str) -> Page:
    return Response("", status_code=303, headers={"Location": target}, media_type="text/plain")
