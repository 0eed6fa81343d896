"""The private PostgreSQL: on loopback and behind a password."""

import asyncio
import os
import pwd
import shutil
import subprocess
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from domain.errors import SetupError
from services.local_servers.process import Server, claim, spawn, wait_until
from services.local_servers.programs import POSTGRES, Found

USER = "letopis"
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "shared_buffers": "64MB",  # it shares the machine, and the system's cache does the rest
    "jit": "off",
}


@asynccontextmanager
async def private_postgres(data_dir: Path) -> AsyncIterator[Server]:
    async with claim(data_dir, "postgres") as (home, port, password, lock):
        url = f"postgresql://{USER}:{password}@127.0.0.1:{port}/postgres"
        if lock is None:
            yield Server(POSTGRES.title, url, home)
            return

        program = POSTGRES.find()
        # Another major version starts an empty cluster, which the projector fills again.
        clusters, name = home / "clusters", str(program.version[0])
        with _access(clusters, program) as (reach, options):
            if not (clusters / name).exists():
                await asyncio.to_thread(_initialise, program, clusters, reach, password, options)
                (clusters / "new").rename(clusters / name)
            pid_file = clusters / name / "postmaster.pid"
            pid_file.unlink(missing_ok=True)  # we hold the lock, so its process is gone

            command = [str(program.path), "-D", f"{reach}/{name}", "-p", str(port)]
            command += [f"--{setting}={value}" for setting, value in SETTINGS.items()]
            async with spawn(home, lock, command, **options) as process:
                server = Server(POSTGRES.title, url, home, process)

                def is_ready() -> bool:
                    server.check_alive()
                    return pid_file.exists() and "ready" in pid_file.read_text().split()[-1:]

                await wait_until(is_ready, f"The private PostgreSQL did not start: see {home}.")
                yield server


@contextmanager
def _access(clusters: Path, program: Found) -> Iterator[tuple[str, dict[str, Any]]]:
    """The path by which the server reaches `clusters`, and the options to start it with.

    PostgreSQL refuses to run as root, and no other account may cross DATA_DIR. So under root it
    gets a humble account, and a descriptor that opens this one folder to it.
    """
    clusters.mkdir(0o700, exist_ok=True)
    options: dict[str, Any] = {"cwd": "/", "env": {"LC_ALL": "C", **program.variables}}
    if os.geteuid():
        yield str(clusters), options
        return
    if not Path("/proc/self/fd").is_dir():  # as on macOS
        raise SetupError(
            "As root, the private PostgreSQL needs /proc. "
            "Run Letopis as another user, or set DATABASE_URL."
        )
    if clusters.stat().st_uid == 0:
        accounts = {account.pw_name: account for account in pwd.getpwall()}
        account = accounts.get("postgres") or pwd.getpwnam("nobody")
        for path in (clusters, *clusters.rglob("*")):
            os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)
    owner, descriptor = clusters.stat(), os.open(clusters, os.O_RDONLY)
    options |= {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []}
    try:
        yield f"/proc/self/fd/{descriptor}", options | {"pass_fds": [descriptor]}
    finally:
        os.close(descriptor)


def _initialise(
    program: Found, clusters: Path, reach: str, password: str, options: dict[str, Any]
) -> None:
    shutil.rmtree(clusters / "new", ignore_errors=True)
    password_file = clusters / "password"
    password_file.write_text(password)
    password_file.chmod(0o644)  # its folder is closed
    command = [str(program.path.with_name("initdb")), f"--pgdata={reach}/new", f"--username={USER}"]
    command += [
        f"--pwfile={reach}/password",
        "--auth=scram-sha-256",
        "--encoding=UTF8",
        "--no-locale",
    ]
    try:
        subprocess.run(command, capture_output=True, text=True, check=True, **options)
    except (OSError, subprocess.CalledProcessError) as error:
        reason = " ".join(str(getattr(error, "stderr", error)).split())
        raise SetupError(f"Cannot create the private PostgreSQL in {clusters}: {reason}") from None
    finally:
        password_file.unlink()
