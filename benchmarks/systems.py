"""Starts the systems that are measured, each on loopback, and watches their memory."""

import asyncio
import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import psutil
import yaml

from services.local_servers.programs import NATS
from tests.support.processes import LETOPIS, ROOT, eventually, free_port
from tests.support.workspace import SECRET

LITELLM_VERSION = "1.116.0"
LITELLM_HOME = ROOT / ".tools" / f"litellm-{LITELLM_VERSION}"


class System:
    def __init__(self, process, port):
        self.process = psutil.Process(process.pid)
        self.url = f"http://127.0.0.1:{port}"
        self.peak_mb = {}  # by pid: (name, resident megabytes)

    def processes(self):
        return [self.process, *self.process.children(recursive=True)]

    def cpu_s(self):
        """With that of the children that have ended."""
        total = 0
        for each in self.processes():
            with suppress(psutil.NoSuchProcess):
                total += sum(each.cpu_times()[:4])
        return total

    async def until_idle(self):
        before = None
        while before is None or self.cpu_s() - before > 0.2:
            before = self.cpu_s()
            await asyncio.sleep(1)

    def sample_memory(self):
        for each in self.processes():
            with suppress(psutil.NoSuchProcess):
                now = (each.name(), each.memory_info().rss / 1e6)
                self.peak_mb[each.pid] = max(self.peak_mb.get(each.pid, now), now)

    def proportional_mb(self):
        """By the name of its processes, with each shared page counted once. Linux only."""
        sizes = Counter()
        for each in self.processes():
            with suppress(psutil.NoSuchProcess):
                sizes[each.name()] += each.memory_full_info().pss / 1e6
        return sizes

    def largest_by_name(self):
        return {name: round(mb) for name, mb in sorted(self.peak_mb.values()) if mb > 10}


@asynccontextmanager
async def running(folder, command, port, health_path, variables=None):
    async def is_up():
        assert process.poll() is None, log.read_text()
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", system.url + health_path) as response:
                return response.status == 200

    log = folder / f"{port}.log"
    with log.open("w") as output:
        environment = os.environ | {key: str(value) for key, value in (variables or {}).items()}
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output, cwd=ROOT)
    system = System(process, port)
    try:
        await eventually(is_up, 180)
        yield system
    finally:
        process.terminate()
        await asyncio.to_thread(process.wait)


def instant_provider(folder, pause_s=0, module="instant_provider"):
    command = [sys.executable, "-m", f"benchmarks.{module}", str(port := free_port())]
    command.append(str(pause_s))
    return running(folder, command, port, "/")


@asynccontextmanager
async def unsynced_nats(data_dir):
    """For filling a private server's streams, in minutes where a synced one would take hours."""
    (home := data_dir / "nats").mkdir(parents=True)
    program, port = NATS.find(), free_port()
    account = {"LETOPIS": {"jetstream": "enabled", "users": [{"user": "u", "password": "p"}]}}
    config = {"listen": f"127.0.0.1:{port}", "jetstream": {"store_dir": str(home)}}
    (home / "load.conf").write_text(json.dumps(config | {"accounts": account}, indent=2))
    command = [program.path, "--config", home / "load.conf"]
    with subprocess.Popen(command, env=program.variables, stderr=subprocess.DEVNULL) as server:
        try:
            await asyncio.sleep(1)
            yield f"nats://u:p@127.0.0.1:{port}"
        finally:
            server.terminate()


def vocabularies():
    """LiteLLM ships tiktoken's, so both count tokens the same way, with no download."""
    install_litellm()
    [folder] = LITELLM_HOME.glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers")
    return folder


def install_litellm():
    if not (LITELLM_HOME / "bin" / "litellm").exists():
        print(f"Installing LiteLLM {LITELLM_VERSION} into {LITELLM_HOME}", file=sys.stderr)
        uv, package = Path(sys.executable).with_name("uv"), f"litellm[proxy]=={LITELLM_VERSION}"
        subprocess.run(
            [uv, "venv", "-q", "--clear", "-p", sys.executable, LITELLM_HOME], check=True
        )
        subprocess.run([uv, "pip", "install", "-q", "-p", LITELLM_HOME, package], check=True)


@asynccontextmanager
async def letopis(folder, provider, concurrency=None, **more_variables):
    """With its default configuration and private servers, as `./run` starts it."""
    variables = {
        "PORT": (port := free_port()),
        "DATA_DIR": folder / "data",
        "SERVER_SECRET": SECRET,
        "OPENAI_BASE_URL": f"{provider.url}/v1",
        "TIKTOKEN_CACHE_DIR": vocabularies(),
        "TOKENIZER_DOWNLOAD": 0,
    }
    variables |= dict.fromkeys(["NATS_URL", "DATABASE_URL", "CONFIG_PATH", "OPENAI_MODEL"], "")
    variables |= {"OPENAI_API_KEY": ""} | more_variables
    if concurrency:
        config = yaml.safe_load((ROOT / "config" / "compatible.yaml").read_text())
        config["llm"]["providers"][0]["concurrency"] = concurrency
        variables["CONFIG_PATH"] = folder / "letopis.yaml"
        variables["CONFIG_PATH"].write_text(yaml.safe_dump(config))
    async with running(folder, [*LETOPIS, "serve"], port, "/readyz", variables) as system:
        system.credentials = json.loads((folder / "data/nats/credentials.json").read_text())
        system.variables = variables
        yield system
