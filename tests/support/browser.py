"""A real Chromium, and a visitor of the console in it."""

import asyncio
import fcntl
import os
import shutil
from contextlib import asynccontextmanager
from dataclasses import replace

from playwright.async_api import async_playwright, expect

from services.local_servers.programs import Program

CHROMIUM = Program(
    title="Chromium",
    executable="chromium",
    oldest=(123,),
    path_variable="CHROMIUM_PATH",
    url_variable="CHROMIUM_PATH",
    folders=("usr/lib/chromium",),
    debian=("chromium", "fonts-dejavu-core"),
    homebrew="chromium",
    libraries=("usr/lib/*-linux-gnu*", "usr/lib/*-linux-gnu*/pulseaudio", "lib/*-linux-gnu*"),
)
# The same engine without the browser's own windows, which cost more than the pages in them.
HEADLESS_SHELL = replace(
    CHROMIUM,
    executable="chromium-headless-shell",
    debian=("chromium-headless-shell", "fonts-dejavu-core"),
)
# As an element, in an attribute, and in a text box.
MARKUP = """"'></textarea></title><img class=planted src=x onerror=alert(1)>&amp;"""
PATIENCE_MS = 40_000


def _installed():
    is_unpacked = shutil.which("apt-get") and not shutil.which("chromium")
    program = HEADLESS_SHELL if is_unpacked else CHROMIUM
    with open(__file__) as lock:  # noqa: PTH123  (one of pytest's workers installs it)
        fcntl.flock(lock, fcntl.LOCK_EX)
        program.install_if_missing()
    return program.find()


@asynccontextmanager
async def open_browser():
    found = await asyncio.to_thread(_installed)
    fonts = {"XDG_DATA_HOME": str(found.path.parents[2] / "share")}  # those unpacked with it
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        variables = os.environ | found.variables | fonts
        yield await playwright.chromium.launch(executable_path=found.path, env=variables)


class Visitor:
    """Notes whatever no page may do: run a stranger's code, or call on another site."""

    def __init__(self, page, url):
        self.page, self.url, self.faults = page, url, []
        page.set_default_timeout(PATIENCE_MS)
        page.on("dialog", self.faults.append)
        page.on("pageerror", self.faults.append)
        page.on(
            "console", lambda said: "Content Security" in said.text and self.faults.append(said)
        )
        page.on("request", lambda asked: asked.url.startswith(url) or self.faults.append(asked))

    async def sign_in(self, token):
        await self.page.goto(f"{self.url}/sign-in#{token}")
        await self.page.wait_for_url(f"{self.url}/")

    async def open(self, path, status=200):
        """Returns the page's text, with all that is folded away."""
        answer = await self.page.goto(self.url + path)
        assert answer.status == status, path
        return await self.text()

    async def text(self, selector="main"):
        await self.page.wait_for_load_state()
        assert not await self.page.locator(".planted").count()
        return " ".join((await self.page.locator(selector).text_content()).split())

    async def press(self, name, within="body", role="button"):
        """One that leads to another page."""
        async with self.page.expect_navigation():
            await self.page.locator(within).get_by_role(role, name=name).first.click()
        return await self.text()

    async def follow(self, name, within="body"):
        return await self.press(name, within, "link")

    async def rows(self, within="main"):
        rows = await self.page.locator(f"{within} tbody tr").all_inner_texts()
        return [[" ".join(cell.split()) for cell in row.split("\t")] for row in rows]

    async def ask(self, text):
        await self.page.get_by_label("Message", exact=True).fill(text)
        async with self.page.expect_navigation():
            await self.page.keyboard.press("Enter")
