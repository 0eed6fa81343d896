"""Runs `letopis` in a process of its own."""

import asyncio
import itertools
import os
import random
import signal
import socket
import sys
import tempfile
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.forking import Forked

ROOT = Path(__file__).parents[2]
LETOPIS = (sys.executable, "-P", "-m", "services.cli")
DOOMED = (sys.executable, "-P", "-m", "tests.support.doomed")
_OFFSETS = itertools.cycle(random.sample(range(1000), 1000))
_PASSED_ON = ("PATH", "HOME", "LD_LIBRARY_PATH", "NATS_SERVER_PATH", "POSTGRES_PATH")


def free_port():
    # Each pytest worker has a range of its own, so none takes a port that another is about to use.
    first = 10_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw9")[2:]) % 10 * 1000
    while True:
        port = first + next(_OFFSETS)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def environment(variables):
    inherited = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    # An extraction would be a call that most tests do not count on.
    usual = {"TOKENIZER_DOWNLOAD": "0", "MEMORY_EXTRACT_EVERY_N_MESSAGES": "1000000"}
    return inherited | usual | {k: str(v) for k, v in variables.items()}


async def eventually(probe, timeout_s=40):
    """The first true result of an async probe."""
    async with asyncio.timeout(timeout_s):
        while not (result := await probe()):
            await asyncio.sleep(0.05)
    return result


@dataclass
class Finished:
    status: int
    out: str
    err: str


async def start(command, arguments, variables, streams, cwd=None):
    """Under pytest our own modules are forked. One given as a list is started as a user's is."""
    if "PYTEST_VERSION" in os.environ and command[:-1] == LETOPIS[:-1]:
        return Forked(command[-1], arguments, environment(variables), streams, cwd)
    with streams[0].open("rb") as stdin, streams[1].open("ab") as out, streams[2].open("ab") as err:
        return await asyncio.create_subprocess_exec(
            *command,
            *arguments,
            env=environment(variables),
            cwd=cwd,
            stdin=stdin,
            stdout=out,
            stderr=err,
        )


async def run(*arguments, command=LETOPIS, stdin=b"", patience_s=90, cwd=None, **variables):
    with tempfile.TemporaryDirectory() as folder:
        given, out, err = streams = [Path(folder, name) for name in ("in", "out", "err")]
        given.write_bytes(stdin)
        process = await start(command, arguments, variables, streams, cwd)
        try:
            await asyncio.wait_for(process.wait(), patience_s)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        return Finished(process.returncode, out.read_bytes().decode(), err.read_bytes().decode())


@dataclass
class Replica:
    process: Forked | asyncio.subprocess.Process
    port: int
    log: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    async def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return await self.process.wait()


@asynccontextmanager
async def serving(folder, command=LETOPIS, **variables):
    port = free_port()
    log = folder / f"serve-{port}.log"
    log.write_text("")
    streams = Path(os.devnull), log, log
    process = await start(command, ["serve"], {"PORT": port} | variables, streams, folder)

    async def is_serving():
        started = "is serving" in log.read_text()
        assert started or process.returncode is None, log.read_text()
        return started

    try:
        await eventually(is_serving, 90)
        yield Replica(process, port, log)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
        print(log.read_text())  # pytest shows it when the test has failed
