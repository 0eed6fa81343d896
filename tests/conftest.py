from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, settings

from services.local_servers.postgres import private_postgres
from tests.support.browser import Visitor, open_browser
from tests.support.site import open_site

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
    """The longest goes first, or it would run alone at the end."""
    items.sort(key=lambda item: item.path.name != "test_faults.py")
