"""Puts the pages together, in front of the API."""

from litestar import Litestar, Router
from litestar.datastructures import CacheControlHeader, State
from litestar.di import Provide
from litestar.exceptions import HTTPException
from litestar.static_files import create_static_files_router
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from domain.errors import Code, Failure, Refusal
from services.console import signing_in
from services.console.api import Declined, url
from services.console.guarding import add_headers, require_own_origin
from services.console.pages import chat, ledger, meetings, people, requests, usage
from services.console.rendering import HERE
from services.console.visit import HttpRequest, Page, Site, here, rendered, see, signed_in
from services.telemetry import report

MAX_FORM_BYTES = 4 * 1024 * 1024  # more than any event, for percent-encoding triples a text
_CODES: dict[int, Code] = {404: "not_found", 405: "method_not_allowed", 413: "too_large"}


def _on_exception(request: HttpRequest, error: Exception) -> Page:
    match error:
        case Refusal(failure=Failure(code="unauthorized")):
            referrer = request.headers.get("referer", "").partition("://")[2].partition("/")[2]
            back = here(request) if request.method == "GET" else f"/{referrer}"
            return see(url("/sign-in", back=None if back == "/" else back))
        case Declined():
            status, failure = error.status, error.failure
        case Refusal(failure=failure):
            status = {"forbidden": 403, "not_found": 404}.get(failure.code, 400)
        case HTTPException(status_code=status) if status < 500:
            failure = Failure(_CODES.get(status, "invalid_request"), error.detail)
        case _:
            report("A page failed", error)
            status, failure = 500, Failure("internal_error", "Letopis failed on this page.")
    return rendered(request, "error", status, failure)


def with_console(api: ASGIApp, secret: str) -> ASGIApp:
    pages = (chat, usage, requests, ledger, people, meetings)
    console = Litestar(
        [
            Router(
                "/",
                dependencies={"visit": Provide(signed_in)},
                route_handlers=[route for page in pages for route in page.ROUTES],
            ),
            *signing_in.ROUTES,
            create_static_files_router(
                "/static", [HERE / "static"], cache_control=CacheControlHeader(no_cache=True)
            ),
        ],
        state=State({"site": Site(api, secret)}),
        guards=[require_own_origin],
        before_send=[add_headers],
        exception_handlers={Exception: _on_exception},
        request_max_body_size=MAX_FORM_BYTES,
        openapi_config=None,
        logging_config=None,
    )
    ours = {route.path.split("/")[1] for route in console.routes}

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].removeprefix("/").partition("/")[0] in ours:
            await console(scope, receive, send)
        elif not _is_browsing(scope):
            await api(scope, receive, send)
        elif not await _answer_if_found(api, scope, receive, send):
            await console(scope, receive, send)  # for its page that says so

    return dispatch


def _is_browsing(scope: Scope) -> bool:
    if scope.get("method") != "GET":
        return False
    headers = dict(scope["headers"])
    return b"authorization" not in headers and b"text/html" in headers.get(b"accept", b"")


async def _answer_if_found(api: ASGIApp, scope: Scope, receive: Receive, send: Send) -> bool:
    is_found = True

    async def send_if_found(message: Message) -> None:
        nonlocal is_found
        if message["type"] == "http.response.start":
            is_found = message["status"] != 404
        if is_found:
            await send(message)

    own = scope.copy()
    own["state"] = {}  # Litestar keeps its view of a request there
    await api(own, receive, send_if_found)
    return is_found
