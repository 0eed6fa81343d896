"""The profile `cluster` of compose.yaml, as processes, and two workers beside it."""

import asyncio
import itertools
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
import yaml

from services.local_servers.postgres import private_postgres
from services.store.topology import stream_names
from tests.support.processes import eventually, free_port, run
from tests.support.servers import SERVICES, Node, Process, pgbouncer
from tests.support.workspace import SECRET

NODES = "nats-1", "nats-2", "nats-3"
ROLES = [each["environment"]["MODE"] for each in SERVICES.values() if "MODE" in each["environment"]]
REPLICA = (sys.executable, "-P", "-m", "tests.faults.replica")
MAX_OUTPUT_TOKENS = 100


def registry(provider, slots, **keys):
    serves = {"low": {"model": "m", "capabilities": {"maxOutputTokens": MAX_OUTPUT_TOKENS}}}
    entry = {"id": provider, "provider": provider, "serves": serves, "concurrency": slots} | keys
    return {"models": {"low": {"tokenMultiplier": "1.1"}}, "providers": [entry]}


class Cluster:
    def __init__(self, folder, http):
        self.folder, self.http = folder, http
        self.nodes, self.links, self.replicas, self.others = [], {}, {}, []
        self.postgres = AsyncExitStack()

    @property
    def processes(self):
        replicas = itertools.chain(*self.replicas.values())
        return [*replicas, *self.others, *self.nodes, *self.links.values()]

    def urls(self, user):
        return ",".join(node.url(user) for node in self.nodes)

    async def start_postgres(self):
        self.database = await self.postgres.enter_async_context(private_postgres(self.folder))

    async def start(self, provider_url, slots, bug):
        await asyncio.gather(self.start_postgres(), self._start_nats())
        bouncer, database_url = pgbouncer(self.folder, self.database.url)
        self.others.append(bouncer)
        assert await bouncer.start(), bouncer.log.read_text()

        direct = {"endpoint": provider_url, "timeoutSeconds": 20, "stallSeconds": 3}
        main = {
            "llm": registry("openai", slots, **direct),
            "asr": registry("worker", slots, timeoutSeconds=20),
        }
        for name, config in (
            ("main", main),
            ("client", {"asr": registry("openai", slots, **direct)}),
        ):
            (self.folder / f"{name}.yaml").write_text(yaml.safe_dump(config))
        self.variables = {
            "NATS_URL": self.urls("letopis"),
            "DATABASE_URL": database_url,
            "SERVER_SECRET": SECRET,
            "MASTER_KEY": "a master key of more than 32 characters",
            "CONFIG_PATH": self.folder / "main.yaml",
            "MEMORY_EXTRACT_EVERY_N_MESSAGES": 10,
        }
        client = {"NATS_URL": self.urls("worker"), "CONFIG_PATH": self.folder / "client.yaml"}
        for role, number in itertools.product([*ROLES, "client"], (1, 2)):
            name = f"{role}-{number}"
            own = {
                "MODE": role,
                "PORT": free_port(),
                "TRAP": self.folder / f"{name}.trap",
                "BUG": bug,
            }
            variables = own | (client if role == "client" else self.variables)
            replica = Process(name, self.folder, REPLICA, variables, "is serving", ["serve"])
            self.replicas.setdefault(role, []).append(replica)
        replicas = list(itertools.chain(*self.replicas.values()))
        for replica, is_up in zip(
            replicas, await asyncio.gather(*(r.start() for r in replicas)), strict=True
        ):
            assert is_up, replica.log.read_text()

    async def _start_nats(self):
        """Each route passes through a link, for the address that a node advertises is dead."""
        relays = {pair: free_port() for pair in itertools.product(NODES, NODES)}
        for name in NODES:
            routes = {other: relays[name, other] for other in NODES}
            advertised = "--cluster_advertise", f"127.0.0.1:{relays[name, name]}"
            self.nodes.append(Node(name, self.folder, routes, advertised))
        for one, other in itertools.combinations(self.nodes, 2):
            ports = relays[one.name, other.name], other.route_port
            ports += relays[other.name, one.name], one.route_port
            command = [sys.executable, "-m", "tests.faults.link", *map(str, ports)]
            self.links[one, other] = Process(f"{one.name}+{other.name}", self.folder, command, {})
        for process in (*self.links.values(), *self.nodes):
            assert await process.start(), process.log.read_text()
        await self._gather_nodes()

    async def _gather_nodes(self):
        """2.10 now and then founds a cluster without one of its nodes, until that is restarted."""

        async def left_out():
            for node in self.nodes:
                meta = (await self._monitor(node, "jsz"))["meta_cluster"]
                if meta.get("leader") == node.name:
                    members = {node.name, *(each["name"] for each in meta.get("replicas", ()))}
                    return [each for each in self.nodes if each.name not in members]
            return []

        await self.until_nats_is_whole()
        await asyncio.sleep(1)
        while missing := await left_out():
            print(f"Restarting {missing[0].name}, which was left out of the cluster.")
            await missing[0].stop()
            assert await missing[0].start()
            await self.until_nats_is_whole()
            await asyncio.sleep(3)

    async def until_nats_is_whole(self):
        async def is_whole():
            return not await self.lagging()

        await eventually(is_whole, 600)  # a follower of 2.15 has taken minutes

    async def lagging(self):
        """Nothing, when each node has caught up with each stream."""
        try:
            led = [each for node in self.nodes for each in await self._led_by(node)]
            metas = [(await self._monitor(node, "jsz"))["meta_cluster"] for node in self.nodes]
        except aiohttp.ClientError as error:
            return [f"a node does not answer: {error}"]
        found = [f"a node knows no leader: {each}" for each in metas if not each.get("leader")]
        names = sorted(each["name"] for each in led)
        if self.replicas and names != sorted(stream_names()):
            found.append(f"the streams with a leader are {names}")
        for stream in led:
            followers = stream["cluster"].get("replicas", ())
            if sum(each["current"] and not each.get("offline") for each in followers) != 2:
                found.append(f"{stream['name']} is behind: {stream['cluster']}")
        return found

    async def leader_of(self, stream):
        for node in self.nodes:
            if any(each["name"] == stream for each in await self._led_by(node)):
                return node
        return None

    async def _led_by(self, node):
        accounts = (await self._monitor(node, "jsz?streams=true")).get("account_details", ())
        streams = [each for account in accounts for each in account.get("stream_detail", ())]
        return [each for each in streams if each["cluster"].get("leader") == node.name]

    async def _monitor(self, node, path):
        async with self.http.get(f"http://127.0.0.1:{node.monitor_port}/{path}") as response:
            return await response.json()

    async def run(self, *arguments):
        return await run(*arguments, patience_s=3600, **self.variables)


@asynccontextmanager
async def open_cluster(folder, provider_url, slots, bug=""):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        cluster = Cluster(folder, http)
        try:
            await cluster.start(provider_url, slots, bug)
            yield cluster
        finally:
            await asyncio.gather(*(each.stop() for each in cluster.processes))
            await cluster.postgres.aclose()
