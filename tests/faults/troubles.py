"""The faults. They overlap, but NATS never loses more than the one node that it can spare."""

import asyncio
import itertools
import os
import random
import signal
from collections import Counter
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from tests.support.processes import eventually

# The writes after which a death leaves the most to mend.
TRAPS = {
    "event-router": ["request.accepted", "tokens_purchased", "work.llm"],
    "llm-router": ["call_answered", "hold_opened", "ledger.charged", "reply.posted", "tool_called"],
    "stt-worker": ["call_answered", "hold_opened", "ledger.charged", "transcript.ready"],
    "memory-worker": ["request.accepted", "profile.extract"],
    "api": ["request.accepted", "transcript.pending", "ai.in."],
}


class Troubles:
    def __init__(self, cluster, provider, seed):
        self.done, self.sprung = Counter(), 0
        self._cluster, self._provider, self._chance = cluster, provider, random.Random(seed)
        self._in_trouble = set()
        self._nats, self._postgres, self._providers = (asyncio.Lock() for _ in range(3))

    def in_order(self):
        """Each kind once, and then again in another order."""
        kinds = [self.kill, self.pause, self.kill_leader, self.cut_off, self.restart_postgres]
        kinds += [self.fail, self.stall, self.throttle, self.kill_at_a_write, self.kill_at_a_write]
        while True:
            yield from self._chance.sample(kinds, len(kinds))

    async def cause(self, fault):
        await fault()
        self.done[fault.__name__] += 1

    async def kill(self):
        async with self._a_replica(self._cluster.replicas) as replica:
            await replica.stop()
            await self._wait(0, 3)

    async def kill_at_a_write(self, role=None, write=None):
        async with self._a_replica([role] if role else TRAPS) as replica:
            write = write or self._chance.choice(TRAPS[replica.variables["MODE"]])
            Path(replica.variables["TRAP"]).write_text(write)
            replica.send_signal(signal.SIGUSR1)

            async def is_dead():
                return not replica.is_alive

            with suppress(TimeoutError):
                await eventually(is_dead, 30 if role else 8)
                self.sprung += 1
            await replica.stop()

    async def pause(self):
        async with self._a_replica(self._cluster.replicas) as replica:
            replica.send_signal(signal.SIGSTOP)
            await self._wait(2, 14)
            replica.send_signal(signal.SIGCONT)

    async def kill_leader(self):
        async with self._nats:
            node = await self._a_leader()
            await node.stop()
            await self._wait(1, 6)
            assert await node.start(), node.log.read_text()
            await self._cluster.until_nats_is_whole()

    async def cut_off(self):
        async with self._nats:
            node = await self._a_leader()
            links = [link for pair, link in self._cluster.links.items() if node in pair]
            for link in links:
                link.send_signal(signal.SIGSTOP)
            await self._wait(3, 14)
            for link in links:  # what was on its way is lost, or arrives late
                if self._chance.random() < 0.5:
                    link.send_signal(signal.SIGCONT)
                else:
                    await link.stop()
                    await link.start()
            await asyncio.sleep(2)
            await self._cluster.until_nats_is_whole()

    async def restart_postgres(self):
        async with self._postgres:
            home = self._cluster.database.home
            pid = int(next(home.rglob("postmaster.pid")).read_text().split()[0])
            os.kill(pid, self._chance.choice([signal.SIGQUIT, signal.SIGINT]))  # a crash, or not
            await self._cluster.postgres.aclose()
            await self._wait(0, 3)
            await self._cluster.start_postgres()

    async def fail(self):
        await self._upset_provider("fail")

    async def stall(self):
        await self._upset_provider("stall")

    async def throttle(self):
        await self._upset_provider("throttle")

    async def _upset_provider(self, trouble):
        async with self._providers:
            self._provider.trouble = trouble
            await self._wait(1, 5)
            self._provider.trouble = None

    async def _a_leader(self):
        stream = self._chance.choice(["LEDGER", "LOG", "LEDGER", "LOG", "INBOX", "WORK", "OUTBOX"])
        return await eventually(lambda: self._cluster.leader_of(stream), 60)

    @asynccontextmanager
    async def _a_replica(self, roles):
        """Like a supervisor, it starts a dead one until it stays up."""
        replicas = itertools.chain(*map(self._cluster.replicas.get, roles))
        replica = self._chance.choice([each for each in replicas if each not in self._in_trouble])
        self._in_trouble.add(replica)
        yield replica
        while not (replica.is_alive or await replica.start()):
            await asyncio.sleep(1)
        self._in_trouble.remove(replica)

    async def _wait(self, least_s, most_s):
        await asyncio.sleep(self._chance.uniform(least_s, most_s))
