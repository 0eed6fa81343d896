"""Getting in, staying in, and keeping other sites out."""

import re
import time

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as OtherSite
from playwright.async_api import expect

from services.console.api import url
from tests.support.processes import run, serving
from tests.support.workspace import Workspace, direct


async def test_the_printed_link_signs_in_once_and_leaves_no_token_about(tmp_path, visit):
    async with serving(tmp_path, DATA_DIR=tmp_path / "data") as replica:
        [link] = re.findall(r"http://\S+/sign-in#\S+", replica.log.read_text())
        first, second = [await visit(Workspace(None, lambda: replica.url)) for _ in range(2)]
        await first.sign_in(link.partition("#")[2])
        await first.ask("Hello")
        await expect(first.page.locator(".reply")).to_contain_text("This is the mock provider")
        assert "Charged" in await first.follow("Ledger")

        [cookie] = await first.page.context.cookies()
        assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
        assert await first.page.evaluate("document.cookie") == ""
        assert cookie["value"] not in replica.log.read_text()
        for _ in range(3):
            await first.page.go_back()
            assert "#" not in first.page.url

        await second.page.goto(link)
        await expect(second.page.get_by_role("alert")).to_contain_text("has been used")
        made = await run(
            *("token", "--link", "--workspace", "demo", "--user", "me"),
            DATA_DIR=tmp_path / "data",
            PORT=replica.port,
        )
        await second.page.goto("about:blank")
        await second.sign_in(made.out.strip().partition("#")[2])
        assert "Hello" in await second.text()
        assert "eyJ" not in made.out


async def test_a_token_is_taken_as_people_paste_it_and_leads_to_the_wanted_page(ws, visit):
    ann, token = await visit(ws), ws.token("ann")
    for pasted, outcome in [
        (f" Bearer {token}\r\n", "/requests?status=done"),
        (f'"{token[:50]} {token[50:]}"', "/requests?status=done"),
        (f"{ws.url}/sign-in#{token}", "/requests?status=done"),
        (token[:-5], "token is not valid"),
        (ws.token("ann", exp=time.time() - 1), "expired"),
        ("пароль", "not a whole token or link"),
        (ws.token("ann", padding="x" * 3000), "3900 characters"),
    ]:
        await ann.page.context.clear_cookies()
        await ann.open("/requests?status=done")
        await ann.page.get_by_label("Token").fill(pasted)
        text = await ann.press("Sign in")
        assert outcome in (ann.page.url if outcome.startswith("/") else text)

    for elsewhere in ("//example.invalid", "/\\example.invalid", "https://example.invalid"):
        await ann.open(url("/sign-in", back=elsewhere))
        await ann.page.get_by_label("Token").fill(token)
        await ann.press("Sign in")
        assert ann.page.url == f"{ws.url}/"
    await ann.page.locator(".account summary").click()
    await ann.press("Sign out")
    assert "Token or sign-in link" in await ann.open("/usage")


async def test_another_site_can_neither_send_a_form_nor_sign_a_visitor_in(ws, visit):
    html = f"""<form method=post action={ws.url}/chat/ask>
        <input name=text value=forged><button>Win</button></form>
        <a href="{ws.url}/sign-in#{ws.token("mallory")}">Link</a>"""

    async def page(_):
        return web.Response(text=html, content_type="text/html")

    (app := web.Application()).router.add_get("/", page)
    ann = await visit(ws, "ann")
    async with OtherSite(app) as other:  # on the same host, where SameSite is no help
        tab = await ann.page.context.new_page()
        await tab.goto(str(other.make_url("/")))
        await tab.get_by_role("button").click()
        await expect(tab.get_by_role("alert")).to_contain_text("not sent from the console")
        await tab.goto(str(other.make_url("/")))
        await tab.get_by_role("link").click()
        await expect(tab.locator("#from-a-link")).to_be_visible()
        assert "#" not in tab.url
    await ann.open("/")
    assert await ann.text(".account b") == "ann"
    assert await ws.items("/api/v1/requests") == []


@pytest.mark.parametrize(
    ("origin", "status"),
    [("http://{host}", 303), ("https://{host}", 303), ("http://evil.test", 403), ("null", 403)],
)
async def test_where_a_browser_names_no_site_its_origin_decides(shared_site, ws, origin, status):
    headers = {"Origin": origin.format(host=ws.url.removeprefix("http://"))}
    async with shared_site.http.post(
        f"{ws.url}/sign-in", data={"token": ws.token()}, headers=headers, allow_redirects=False
    ) as answer:
        assert answer.status == status
        assert ("Secure" in answer.headers.get("Set-Cookie", "")) == origin.startswith("https")


async def test_the_cookie_opens_no_route_of_the_api_and_the_policy_runs_no_inline_code(ws, visit):
    await ws.apply(direct())
    ann = await visit(ws, "ann")
    assert await ann.page.evaluate("fetch('/api/v1/requests').then(a => a.status)") == 401
    await ann.page.evaluate(
        """document.body.insertAdjacentHTML("beforeend", "<img src=/x onerror='window.ran=1'>")"""
    )
    while not ann.faults:
        await ann.page.wait_for_timeout(20)
    assert "script-src 'self'" in ann.faults.pop().text
    assert not await ann.page.evaluate("window.ran")
    headers = (await ann.page.goto(f"{ws.url}/usage/nothing")).headers
    assert "frame-ancestors 'none'" in headers["content-security-policy"]
    assert headers["cache-control"] == "no-store"
