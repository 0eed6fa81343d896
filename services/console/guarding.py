"""Keeps other sites from sending our forms, framing our pages, or running anything in them."""

from typing import Any

from litestar.connection import ASGIConnection
from litestar.datastructures import MutableScopeHeaders
from litestar.handlers import BaseRouteHandler
from litestar.types import Message, Scope

from domain.errors import Refusal

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",  # under `no-referrer`, our own forms would have no Origin
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


async def add_headers(message: Message, _: Scope) -> None:
    if message["type"] == "http.response.start":
        headers = MutableScopeHeaders.from_message(message)
        headers.update(_HEADERS)
        headers.setdefault("cache-control", "no-store")


async def require_own_origin(
    request: ASGIConnection[Any, Any, Any, Any], _: BaseRouteHandler
) -> None:
    """SameSite alone would let in the host's other ports, and the domain's other hosts."""
    if request.scope.get("method") in ("GET", "HEAD"):
        return
    headers = request.headers
    if site := headers.get("sec-fetch-site"):  # which browsers send only to HTTPS and loopback
        is_ours = site == "same-origin"
    else:
        is_ours = headers.get("origin", "").partition("://")[2] == headers.get("host")
    if not is_ours:
        raise Refusal("forbidden", "This form was not sent from the console's own pages.")
