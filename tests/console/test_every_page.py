"""What holds on every page: permissions, inert text, both languages, a phone and a keyboard."""

import re
import signal
from typing import get_args

import pytest
from babel.messages import pofile
from hypothesis import given
from hypothesis import strategies as st
from playwright.async_api import expect

from domain.conversation.steps import Part, Step
from domain.ledger.events import LedgerEvent
from services.console.api import url
from services.console.markdown import as_html
from services.console.rendering import HERE, templates
from tests.support.browser import MARKUP
from tests.support.extractions import own
from tests.support.meetings import Meeting
from tests.support.processes import eventually
from tests.support.standin import Streamed, calling
from tests.support.workspace import Workspace, direct, event

ID = f"../{MARKUP}"  # of a user, a department, a chat, a request and a meeting
LONG = f"{MARKUP} {'ш' * 120}"
PAGES = {
    "chat": url("/", chat=ID),
    "thread": url("/", chat=ID, thread=ID),
    "usage": "/usage",
    "users": "/usage/all?by=user",
    "requests": "/requests",
    "request": url("/requests/one", id=ID),
    "ledger": "/ledger",
    "people": "/people",
    "person": url("/people/one", id=ID),
    "meetings": "/meetings",
    "meeting": url("/meetings/one", id=ID),
}


@pytest.fixture(scope="module")
async def busy(shared_site):
    """A workspace in which one user has put markup wherever they can."""
    ws, standin = shared_site.workspace(), shared_site.standin
    await ws.apply(
        event("department.updated", departmentId=ID, name=f"department {LONG}"),
        event("user.updated", userId=ID, departmentId=ID, name=f"name {LONG}"),
        event("user.updated", userId="colleague", departmentId=ID),
    )
    standin.respond = lambda _: Streamed(f"reply {LONG}")
    standin.script(f"question {LONG}", calling(("propose_task", {"title": LONG})))
    await ws.apply(direct(f"question {LONG}", ID, id=ID, conversationId=ID))
    await ws.apply(event("charge.refunded", chargeId=(await ws.charges())[0]["id"], reason=LONG))
    patch = {
        "summary": f"fact {LONG}",
        "currentProjects": [LONG[:100]],
        "metadata": {MARKUP[:60]: [LONG]},
    }
    path = f"/api/v1/employees/{url('', id=ID)[4:].replace('+', '%20')}/profile"
    assert (await ws.call("PATCH", path, patch, ws.token(ID))).status == 200
    await own(ws, "PATCH", {"summary": "Another's"}, user="stranger")
    meeting = await Meeting(ws, ID).connect()
    await meeting.send(standin.ear.say(f"speech {LONG}"), user=ID)
    await meeting.disconnect()

    async def summary_id():
        return (await meeting.minutes())["documentId"]

    await eventually(summary_id)
    standin.respond = None
    return ws


TEXTS = {"chat", "thread", "meeting"}
BOOKS = {"usage", "users", "requests", "request"}


@pytest.mark.parametrize(
    ("user", "permissions", "refused", "knows", "reads"),
    [
        (ID, [], {"ledger"}, {*PAGES} - {"usage", "ledger"}, {*TEXTS, "request"}),
        ("stranger", [], {*TEXTS, "request", "ledger", "person"}, set(), set()),
        ("colleague", [], {*TEXTS, "request", "ledger"}, {"people", "person"}, set()),
        ("stranger", ["global"], {*TEXTS, "request", "ledger"}, {"people", "person"}, set()),
        (
            "stranger",
            ["canManageEmployeeProfiles"],
            {*TEXTS, "request", "ledger", "person"},
            set(),
            set(),
        ),
        ("stranger", ["admin"], {*TEXTS, "ledger", "person"}, BOOKS, set()),
        ("stranger", ["auditor"], {*TEXTS, "person"}, {*BOOKS, "ledger"}, set()),
        (
            "stranger",
            ["platform"],
            {"person"},
            {*PAGES} - {"people", "person"},
            {*TEXTS, "request"},
        ),
    ],
    ids=["owner", "stranger", "colleague", "global", "manager", "admin", "auditor", "platform"],
)
async def test_each_permission_opens_what_it_does_in_the_api_and_markup_stays_text(
    busy, visit, user, permissions, refused, knows, reads
):
    visitor = await visit(busy, user, *permissions)
    for name, path in PAGES.items():
        text = await visitor.open(
            path, (403 if name == "ledger" else 404) if name in refused else 200
        )
        assert name in refused or ("<img class=planted" in text) == (name in knows), name
        assert (f"reply {MARKUP[:30]}" in text) == (name in reads), name
        if name in BOOKS and user == "stranger":  # ids are on charges, but a name is personal
            assert (f"name {MARKUP}" in text) == ("platform" in permissions), name
        if name == "person" and name not in refused:
            assert ("Edit" in text) == (user == ID)
    menu = await visitor.page.locator("header nav a").all_inner_texts()
    assert ("Ledger" in menu) == ("ledger" not in refused)


async def test_a_mistyped_address_gets_a_page_in_a_browser_and_json_elsewhere(ws, visit):
    for visitor in (await visit(ws), await visit(ws, "ann")):
        assert "To the chat" in await visitor.open("/usgae", 404)
    assert (await visitor.page.goto(f"{ws.url}/healthz")).status == 200
    assert (await ws.call("GET", "/usgae", token="")).refusal == (404, "not_found")
    as_browser = {"Accept": "text/html"}
    assert (await ws.call("GET", "/usgae", headers=as_browser)).refusal == (404, "not_found")
    closed = await ws.call("GET", "/levels", token="", headers=as_browser)
    assert closed.refusal == (401, "unauthorized")


async def test_another_workspace_has_none_of_it_and_every_page_has_an_empty_state(busy, ws, visit):
    visitor = await visit(ws, ID, "platform", "global")
    for name, path in PAGES.items():
        text = await visitor.open(path, 404 if name in (*TEXTS, "request") else 200)
        assert name == "person" or await visitor.page.locator(".empty").count(), name
        assert "ш" not in text


async def test_on_a_phone_in_russian_and_in_the_dark_every_page_fits(busy, visit):
    phone = {"viewport": {"width": 340, "height": 640}, "locale": "ru-RU", "color_scheme": "dark"}
    visitor = await visit(busy, ID, "auditor", **phone)
    page, background = visitor.page, "getComputedStyle(document.body).backgroundColor"
    for path in (*PAGES.values(), "/sign-in", "/usage"):
        await visitor.open(path)
        await page.evaluate("document.querySelectorAll('main details').forEach(d => d.open = true)")
        widths = "[...document.querySelectorAll('html, #turns')].map(e => e.scrollWidth)"
        assert max(await page.evaluate(widths)) <= 340, path
        assert re.search("[а-я]", await page.title()) or path == PAGES["meeting"], path
    assert "1 000 000" in await visitor.text()

    dark = await page.evaluate(background)
    for choice in ("Светлая", "English"):
        await page.locator(".account summary").click()
        text = await visitor.press(choice)
    assert ("Burn-down" in text, await page.evaluate(background) != dark) == (True, True)


async def test_the_keyboard_reaches_every_control_and_each_has_a_name(busy, visit):
    visitor = await visit(busy, ID, "auditor")
    for path in PAGES.values():
        await visitor.open(path)
        tree = await visitor.page.locator("body").aria_snapshot()
        assert not re.findall(r"- (?:button|link|textbox|combobox|img)(?::| \[|$)", tree, re.M), (
            path
        )
        assert len(re.findall(r"heading .*\[level=1\]", tree)) == 1, path

    await visitor.open("/people/one")
    press, focused = visitor.page.keyboard.press, visitor.page.locator(":focus")
    await press("Tab")
    await expect(focused).to_have_text("Skip to the content")
    await press("Enter")
    while "Add Often asks for" not in await focused.text_content() or await focused.get_attribute(
        "id"
    ):
        await press("Tab")
    for key in ("Enter", "Tab", "x", "Tab", "Enter"):
        await press(key)
    await expect(visitor.page.locator("#frequentIntents .as-written").first).to_have_text("x")


async def test_a_page_says_when_a_server_is_down(site, visit):
    replica = await site.start()
    visitor = await visit(Workspace(site.http, lambda: replica.url), "ann")
    site.nats_server.process.send_signal(signal.SIGSTOP)
    try:
        assert "Letopis is not ready" in await visitor.open("/usage", 503)
    finally:
        site.nats_server.process.send_signal(signal.SIGCONT)


def test_every_phrase_is_in_russian_with_the_same_blanks_and_every_event_has_one():
    sources = "".join(path.read_text() for path in (HERE / "templates").glob("*.html"))
    found = [
        message if isinstance(message, str) else message[0]
        for path in (HERE / "templates").glob("*.html")
        for *_, message in templates("en").extract_translations(path.read_text())
    ]
    with (HERE / "ru.po").open("rb") as file:
        catalog = pofile.read_po(file, "ru")
    assert {each.id[0] if each.pluralizable else each.id for each in catalog} == {"", *found}
    for message in filter(lambda each: each.id, catalog):
        ids, texts = (
            (message.id, message.string)
            if message.pluralizable
            else ([message.id], [message.string])
        )
        assert all(texts)
        assert len({frozenset(re.findall(r"%\(\w+\)s", each)) for each in (*ids, *texts)}) == 1
    for kind in get_args(LedgerEvent | Step | Part):
        assert f'"{kind.__struct_config__.tag}": _(' in sources


PIECES = [
    *"<>[]()!`*_\"'\n :|-#\\&",
    "javascript:",
    "http://a",
    "<script>",
    "<img src=x>",
    "&#106;",
]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_no_markdown_makes_a_tag_or_a_link_that_could_run_or_fetch(text):
    tags = re.findall(r"<(\w+)([^>]*)>", as_html(text))
    allowed = (
        "p a br em strong code pre ul ol li hr blockquote h3 h4 h5 h6 table thead tbody tr th td"
    )
    assert {name for name, _ in tags} <= set(allowed.split())
    assert all(rest.startswith(' href="http://') for name, rest in tags if name == "a")


@pytest.mark.parametrize(
    "text",
    ["<" * 100_001, "> " * 100 + "<deep>", "|a" * 300 + "\n" + "|-" * 300 + "\n" + "<\n" * 200],
    ids=["long", "deep", "many cells"],
)
def test_markdown_past_the_limits_is_shown_whole_as_it_was_written(text):
    assert as_html(text).unescape() == f'<p class="as-written">{text}</p>'
    assert str(as_html(text)).count("<") == 2
