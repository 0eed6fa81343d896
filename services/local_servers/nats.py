"""The private nats-server: on loopback, behind a password, with every write synced."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from services.local_servers.process import Server, claim, spawn, wait_until
from services.local_servers.programs import NATS
from services.settings.data_dir import remembered
from services.settings.environment import PACKAGE_ROOT

USER = "letopis"
CREDENTIALS = "credentials.json"
OTHER_USERS = "platform", "auditor", "worker"
ACCOUNTS = PACKAGE_ROOT / "config" / "nats" / "accounts.conf"
AUDITOR_APIS = "STREAM.INFO.LEDGER", "STREAM.MSG.GET.LEDGER"
AUDITOR_API_PREFIX = "audit"


@asynccontextmanager
async def private_nats(data_dir: Path) -> AsyncIterator[Server]:
    async with claim(data_dir, "nats") as (home, port, password, lock):
        url = f"nats://{USER}:{password}@127.0.0.1:{port}"
        if lock is None:
            yield Server(NATS.title, url, home)
            return

        program = NATS.find()
        passwords = {USER: password} | {
            user: remembered(home, f"{user}-password") for user in OTHER_USERS
        }
        _write_config(home, port, passwords)

        command = [str(program.path), "--config", "server.conf"]
        variables = {"GOGC": "50", **os.environ, **program.variables}  # memory before CPU
        async with spawn(home, lock, command, cwd=home, env=variables) as process:
            server = Server(NATS.title, url, home, process)

            def is_ready() -> bool:
                server.check_alive()
                return b"Server is ready" in (home / "server.log").read_bytes()

            await wait_until(is_ready, f"The private nats-server did not start: see {home}.")
            yield server


def _write_config(home: Path, port: int, passwords: dict[str, str]) -> None:
    lines = [f'listen: "127.0.0.1:{port}"', 'jetstream: {store_dir: ".", sync_interval: always}']
    for user, password in passwords.items():
        lines.append(f'{user.upper()}_PASSWORD: "{password}"')
        account = {"url": f"nats://127.0.0.1:{port}", "user": user, "password": password}
        (path := home / (CREDENTIALS if user == USER else f"{user}.json")).touch(0o600)
        path.write_text(json.dumps(account))
    (home / "server.conf").write_text("\n".join([*lines, ACCOUNTS.read_text()]))
