"""Runs a server as a child that never outlives us, in a folder that only one Letopis uses."""

import asyncio
import fcntl
import os
import random
import signal
import socket
import subprocess
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from domain.errors import SetupError
from services.settings.data_dir import prepare, remembered

PATIENCE_S = 120
POLL_S = 0.02

# The server takes the shell's place. The watcher beside it sees our end of the pipe close, however
# we die, and interrupts it.
_WATCHED = '{ (read -r _; kill -INT 0) <&3 & } 3<&0; exec "$@" </dev/null'


@dataclass(frozen=True)
class Server:
    """`process` is None for one that another Letopis runs."""

    title: str
    url: str
    home: Path
    process: subprocess.Popen[bytes] | None = None

    @property
    def has_stopped(self) -> bool:
        return self.process is not None and self.process.poll() is not None

    def check_alive(self) -> None:
        if self.has_stopped:
            log = self.home / "server.log"
            last_line = ["", *log.read_text(errors="replace").splitlines()][-1]
            raise SetupError(f"The private {self.title} has stopped: {last_line} (see {log})")


def _try_lock(file: IO[str]) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


async def wait_until(condition: Callable[[], bool], failure: str) -> None:
    try:
        async with asyncio.timeout(PATIENCE_S):
            while not condition():
                await asyncio.sleep(POLL_S)
    except TimeoutError:
        raise SetupError(failure) from None


class Home(NamedTuple):
    """`lock` is for the server to inherit. It is None if another Letopis runs that server."""

    folder: Path
    port: int
    password: str
    lock: IO[str] | None


@asynccontextmanager
async def claim(data_dir: Path, name: str) -> AsyncIterator[Home]:
    home = prepare(data_dir) / name
    password = remembered(home, "password")
    with (home / "owner.lock").open("a") as owner, (home / "server.lock").open("a+") as server:
        if not _try_lock(owner):
            await wait_until((home / "port").exists, f"Another Letopis is starting in {home}.")
            yield Home(home, int((home / "port").read_text()), password, None)
            return
        if not _try_lock(server):  # a killed Letopis left its server behind
            with suppress(ProcessLookupError, PermissionError, ValueError):
                os.killpg(int((home / "server.lock").read_text()), signal.SIGINT)
            await wait_until(lambda: _try_lock(server), f"An earlier server still uses {home}.")
        yield Home(home, _choose_port(home), password, server)


def _choose_port(home: Path) -> int:
    """The same as last time while that is free, so that a platform's address keeps working."""
    path = home / "port"
    port = int(path.read_text() or 0) if path.exists() else 0
    while not port or not _is_free(port):
        port = random.randrange(20_000, 32_000)  # below those that outgoing connections get
    path.write_text(str(port))
    return port


def _is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


@asynccontextmanager
async def spawn(
    home: Path, lock: IO[str], command: Sequence[str], pass_fds: Sequence[int] = (), **options: Any
) -> AsyncIterator[subprocess.Popen[bytes]]:
    with (home / "server.log").open("w") as log:
        process = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHED, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=(lock.fileno(), *pass_fds),
            start_new_session=True,  # Ctrl-C reaches us alone, and we stop the server last
            **options,
        )
    lock.truncate(0)
    print(process.pid, file=lock, flush=True)
    try:
        yield process
    finally:
        await asyncio.to_thread(process.communicate)
