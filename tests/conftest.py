import gc
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, settings

from services.local_servers.postgres import private_postgres
from tests.support.browser import Visitor, open_browser
from tests.support.site import open_site, sql

# Their tests spend most of their time waiting for a dead process's work to be handed over.
WAITING = {"test_crashes.py", "test_extraction.py", "test_meeting_crashes.py"}

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
async def postgres_url(tmp_path_factory):
    async with private_postgres(tmp_path_factory.mktemp("postgres")) as server:
        # No test cuts the power, and every site makes a database and its tables.
        await sql(server.url, "ALTER SYSTEM SET fsync = off")
        await sql(server.url, "SELECT pg_reload_conf()")
        yield server.url


@pytest.fixture
async def site(tmp_path, postgres_url):
    """Servers of the test's own, with no Letopis started yet."""
    async with open_site(tmp_path, postgres_url) as site:
        yield site


@pytest.fixture(scope="session")
async def shared_site(tmp_path_factory, postgres_url):
    async with open_site(tmp_path_factory.mktemp("shared"), postgres_url) as site:
        await site.start()
        yield site


@pytest.fixture
def ws(shared_site):
    """A new workspace on a Letopis that many tests share."""
    return shared_site.workspace()


@pytest.fixture
def standin(shared_site):
    yield shared_site.standin
    shared_site.standin.respond = None


@pytest.fixture(scope="session")
async def browser():
    async with open_browser() as browser:
        yield browser


@pytest.fixture
async def visit(browser):
    """Makes a visitor of a workspace's console, who is signed in if they have a name."""
    visitors = []

    async def visit(ws, user=None, *permissions, **options):
        context = await stack.enter_async_context(await browser.new_context(**options))
        visitors.append(visitor := Visitor(await context.new_page(), ws.url))
        if user:
            await visitor.sign_in(ws.token(user, *permissions))
        return visitor

    async with AsyncExitStack() as stack:
        yield visit
    assert not [fault for visitor in visitors for fault in visitor.faults]


def pytest_collection_modifyitems(items):
    """Each worker starts with one stretch of this list, and later takes over from the others.

    The longest test goes first, or it would run alone at the end. Those that wait are spread over
    the list, or they would be left to wait side by side, with the processors idle.
    """
    place = {}
    for is_waiting in (False, True):
        kind = [item for item in items if (item.path.name in WAITING) == is_waiting]
        place |= {item: number / len(kind) for number, item in enumerate(kind)}
    items.sort(key=lambda item: (item.path.name != "test_faults.py", place[item]))


def pytest_collection_finish():
    gc.freeze()  # the collector need not walk the imported modules again and again
