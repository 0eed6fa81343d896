"""Turns a token or a link into a cookie, and keeps a visitor's language and theme."""

import re
from typing import Literal

from litestar import get, post
from msgspec import Struct

from domain.errors import Refusal
from services.console.visit import HttpRequest, Page, Site, read_form, rendered, see
from services.contracts.tokens import read_token

LONGEST_TOKEN = 3900  # a browser drops a cookie of over 4,096 bytes without a word
COOKIES_LAST_S = 400 * 24 * 3600  # as long as browsers allow; a token has its own end

# With "Bearer", quotes or the rest of a link around it, or broken over lines.
_AROUND = re.compile(r"""^.*#|^\W*(?:authorization:\s*)?bearer\s|[\s"'`\ufeff]""", re.I | re.S)
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


class _SignIn(Struct):
    token: str = ""
    back: str = ""


class _Looks(Struct):
    back: str = ""
    language: Literal["en", "ru"] | None = None
    theme: Literal["auto", "light", "dark"] | None = None


@get("/sign-in")
async def get_sign_in(request: HttpRequest) -> Page:
    # A link on another site needs a click, or that site could sign visitors in as its own user.
    is_trusted = request.headers.get("sec-fetch-site") == "none"
    back = request.query_params.get("back", "")
    return rendered(request, "sign_in", 200, None, is_trusted=is_trusted, back=back)


@post("/sign-in", request_max_body_size=64 * 1024)
async def post_sign_in(request: HttpRequest) -> Page:
    site: Site = request.app.state.site
    form = await read_form(request, _SignIn)
    try:
        given = _AROUND.sub("", form.token[: 2 * LONGEST_TOKEN])
        if len(token := given if "." in given else site.codes.redeem(given)) > LONGEST_TOKEN:
            raise Refusal(
                "too_large", f"A cookie holds a token of {LONGEST_TOKEN} characters at most."
            )
        read_token(site.secret, token)
    except Refusal as refusal:
        return rendered(request, "sign_in", 401, refusal.failure, is_trusted=False, back=form.back)
    return _with_cookie(request, _back_to(form.back), site.cookie, token)


@post("/sign-out")
async def post_sign_out(request: HttpRequest) -> Page:
    (response := see("/sign-in")).delete_cookie(request.app.state.site.cookie)
    return response


@post("/looks")
async def post_looks(request: HttpRequest) -> Page:
    form = await read_form(request, _Looks)
    name, value = ("language", form.language) if form.language else ("theme", form.theme or "auto")
    return _with_cookie(request, _back_to(form.back), f"letopis-{name}", value)


def _back_to(path: str) -> Page:
    return see(path if _OWN_PATH.fullmatch(path) else "/")


def _with_cookie(request: HttpRequest, response: Page, name: str, value: str) -> Page:
    # Behind a proxy, only the browser knows whether it came over HTTPS.
    is_secure = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(
        name, value, COOKIES_LAST_S, secure=is_secure, httponly=True, samesite="lax"
    )
    return response


ROUTES = (get_sign_in, post_sign_in, post_sign_out, post_looks)
