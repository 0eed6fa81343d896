"""nats-server and pgbouncer as processes, with the configuration files that compose.yaml uses."""

import json
import os
import re
import signal
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from services.local_servers.programs import NATS, Program
from tests.support.processes import ROOT, eventually, free_port, start

SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
PASSWORD = "1e5-begins-as-a-number-does"
PGBOUNCER = Program(
    title="pgbouncer",
    executable="pgbouncer",
    oldest=(1, 18),
    path_variable="PGBOUNCER_PATH",
    url_variable="PGBOUNCER_PATH",
    folders=("usr/sbin", "opt/homebrew/bin", "usr/local/bin"),
    debian=("pgbouncer",),
    homebrew="pgbouncer",
)


class Process:
    """One that can be killed, paused and started again. Its log spans all its lives."""

    def __init__(self, name, folder, command, variables, ready=None, arguments=()):
        self.name, self.log = name, folder / f"{name}.log"
        self.variables = variables
        self._command, self._arguments, self._ready = command, arguments, ready
        self._child = None

    @property
    def is_alive(self):
        return self._child is not None and self._child.returncode is None

    async def start(self):
        self.log.touch()
        offset, streams = self.log.stat().st_size, (Path(os.devnull), self.log, self.log)
        self._child = await start(self._command, self._arguments, self.variables, streams, ROOT)

        async def has_settled():
            with self.log.open("rb") as log:
                log.seek(offset)
                return not self.is_alive or not self._ready or self._ready.encode() in log.read()

        await eventually(has_settled, 180)
        return self.is_alive

    def send_signal(self, number):
        with suppress(ProcessLookupError):
            self._child.send_signal(number)

    async def stop(self, how=signal.SIGKILL):
        if self._child is None:
            return None
        self.send_signal(how)
        return await self._child.wait()


class Node(Process):
    """A NATS service of compose.yaml, with ports and a folder of this machine's."""

    def __init__(self, name, folder, routes=None, arguments=()):
        self.port, self.monitor_port, self.route_port = free_port(), free_port(), free_port()
        program, service = NATS.find(), SERVICES[name]
        variables = {
            k: re.sub(r"\$\{.*?\}", PASSWORD, v) for k, v in service["environment"].items()
        }
        own = {"STORE_DIR": str(folder / name), "LISTEN": f"127.0.0.1:{self.port}"}
        own |= {
            "MONITOR": f"127.0.0.1:{self.monitor_port}",
            "CLUSTER_LISTEN": f"127.0.0.1:{self.route_port}",
        }
        variables |= {key: json.dumps(value) for key, value in own.items()}
        for other, port in (routes or {}).items():
            variables["ROUTES"] = variables["ROUTES"].replace(f"{other}:6222", f"127.0.0.1:{port}")
        config = ROOT / "config" / "nats" / Path(service["command"][0]).name
        command = [program.path, "--config", config, *arguments]
        super().__init__(name, folder, command, program.variables | variables, "Server is ready")

    def url(self, user="letopis"):
        return f"nats://{user}:{PASSWORD}@127.0.0.1:{self.port}"


def pgbouncer(folder, database_url):
    """The process, and the URL that leads through it."""
    PGBOUNCER.install_if_missing()
    program, port, target = PGBOUNCER.find(), free_port(), urlsplit(database_url)
    config = (ROOT / "config" / "pgbouncer.ini").read_text()
    for shipped, own in {
        "host=postgres port=5432": f"host=127.0.0.1 port={target.port}",
        "dbname=letopis": f"dbname={target.path[1:]}",
        "listen_addr = *": "listen_addr = 127.0.0.1",
        "6432": str(port),
        "/tmp/users.txt": str(folder / "users.txt"),
    }.items():
        assert shipped in config
        config = config.replace(shipped, own)
    (folder / "pgbouncer.ini").write_text(config)
    (folder / "users.txt").write_text(f'"{target.username}" "{target.password}"\n')
    # It refuses to run as root, but reads its files first.
    command = [
        program.path,
        *(["--user", "nobody"] * (os.geteuid() == 0)),
        folder / "pgbouncer.ini",
    ]
    process = Process("pgbouncer", folder, command, program.variables, "process up")
    return process, f"postgresql://{target.username}:{target.password}@127.0.0.1:{port}/letopis"
