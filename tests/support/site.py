"""One installation under test: a nats-server, a database, a stand-in provider and its replicas."""

import json
import secrets
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
import nats
import psycopg
import yaml

from services.bootstrap.servers import open_store
from services.local_servers.nats import private_nats
from services.settings.environment import read_environment
from tests.support.exports import chained
from tests.support.processes import LETOPIS, run, serving
from tests.support.standin import serve_standin
from tests.support.workspace import SECRET, Workspace


def configuration(endpoint, concurrency=16, timeout_s=60, deadline_s=120):
    tiny = {"maxContextTokens": 2000, "maxOutputTokens": 200}
    reasoning = {"outputLimitField": "max_completion_tokens"}
    provider = {
        "id": "stand-in",
        "provider": "openai",
        "endpoint": endpoint,
        "endpointConfig": {"apiKey": "sk-test"},
        "concurrency": concurrency,
        "timeoutSeconds": timeout_s,
        "serves": {
            "low": {"model": "small", "capabilities": {"maxOutputTokens": 1000}},
            "tiny": {"model": "tiny", "capabilities": tiny},
            "mid": {"model": "medium"},
            "pro": {"model": "large", "capabilities": reasoning},
            "plain": {"model": "plain"},
        },
    }
    inline = {"inline": {"model": "inline", "capabilities": {"tools": "inline"}}}
    impatient = provider | {"id": "impatient", "stallSeconds": 2, "serves": inline}
    levels = {
        "pro": {"order": 10, "label": "Pro", "tokenMultiplier": 9.24},
        "low": {"order": 0, "label": "Basic", "tokenMultiplier": 1},
        "tiny": {"order": 1},
        "inline": {"order": 2},
        "plain": {"order": 3, "features": {"tasks": False, "documents": False, "summary": False}},
        "mid": {"order": 5, "label": "Medium", "tokenMultiplier": 1.1},
    }
    return {"models": levels, "providers": [provider, impatient], "deadlineSeconds": deadline_s}


def asr_configuration(endpoint, **keys):
    """Its provider has the id of a language model's, as the default ones do."""
    short = {"model": "short-ear", "capabilities": {"maxAudioSeconds": 5}}
    serves = {"low": {"model": "ear"}, "fine": {"model": "fine-ear"}, "short": short}
    provider = {"id": "stand-in", "provider": "openai", "endpoint": endpoint, "serves": serves}
    levels = {
        "fine": {"order": 2, "label": "Fine", "tokenMultiplier": 1.1},
        "low": {"order": 0, "tokenMultiplier": 10},
        "short": {"order": 1},
    }
    return {"models": levels, "providers": [provider | keys]}


class Site:
    def __init__(self, stack, folder, standin, http, client, variables):
        self._stack = stack
        self.folder = folder
        self.standin = standin
        self.http = http
        self.nats = client
        self.variables = variables
        self.replicas = []

    def configure(self, **options):
        url = self.standin.url
        self.configure_llm(configuration(url, **options), asr=asr_configuration(url))

    def configure_llm(self, llm, **sections):
        (self.folder / "letopis.yaml").write_text(yaml.safe_dump({"llm": llm} | sections))

    async def start(self, command=LETOPIS, **variables):
        replica = serving(self.folder, command, **self.variables | variables)
        self.replicas.append(await self._stack.enter_async_context(replica))
        return self.replicas[-1]

    async def run(self, *arguments, **options):
        return await run(*arguments, **self.variables | options)

    async def open_store(self):
        """Another process's view of the same servers, with caches of its own."""
        store, _ = await self._stack.enter_async_context(
            open_store(read_environment(self.variables))
        )
        return store

    @property
    def auditor(self):
        """The variables of someone who may read the ledger, and has nothing else."""
        return {"NATS_URL": auditor_url(self.folder)}

    async def load(self, ws, decisions):
        """Writes a history as a workspace's ledger, with nothing else written meanwhile."""
        stream = self.nats.jetstream()
        last = (await stream.stream_info("LEDGER")).state.last_seq
        for commit in chained(decisions, ws.name, last + 1):
            await stream.publish(f"ai.ledger.{ws.name}", commit)

    async def schemas(self):
        found = await self.sql("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'letopis%'")
        return [name for (name,) in found]

    async def dump(self):
        tables = await self.sql(
            "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname LIKE 'letopis%'"
        )
        return str([await self.sql(f"SELECT t::text FROM {table} t") for (table,) in tables])

    def workspace(self):
        return Workspace(self.http, lambda: self.replicas[-1].url, self.nats)

    async def sql(self, statement):
        return await sql(self.variables["DATABASE_URL"], statement)


def auditor_url(data_dir):
    return account_url(data_dir, "auditor")


def account_url(data_dir, user):
    account = json.loads((data_dir / "nats" / f"{user}.json").read_text())
    return account["url"].replace("//", f"//{account['user']}:{account['password']}@")


async def sql(url, statement):
    async with await psycopg.AsyncConnection.connect(url, autocommit=True) as connection:
        cursor = await connection.execute(statement)
        return await cursor.fetchall() if cursor.description else None


@asynccontextmanager
async def open_site(folder, postgres_url):
    async with AsyncExitStack() as stack:
        database = f"site_{secrets.token_hex(4)}"
        await sql(postgres_url, f"CREATE DATABASE {database}")
        nats_stack = await stack.enter_async_context(AsyncExitStack())
        server = await nats_stack.enter_async_context(private_nats(folder))
        standin = await stack.enter_async_context(serve_standin())
        connector = aiohttp.TCPConnector(limit=0)
        http = await stack.enter_async_context(aiohttp.ClientSession(connector=connector))
        client = await nats.connect(server.url)
        stack.push_async_callback(client.close)
        variables = {
            "NATS_URL": server.url,
            "DATABASE_URL": f"{postgres_url.rpartition('/')[0]}/{database}",
            "SERVER_SECRET": SECRET,
            "MASTER_KEY": "a master key of more than 32 characters",
            "CONFIG_PATH": str(folder / "letopis.yaml"),
            "DATA_DIR": str(folder),
        }
        site = Site(stack, folder, standin, http, client, variables)
        site.nats_server, site.stop_nats = server, nats_stack.aclose
        site.configure()
        yield site
