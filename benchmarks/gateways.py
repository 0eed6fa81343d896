"""The gateways that Letopis is measured beside, each on loopback."""

import shutil
import subprocess
import sys
from contextlib import asynccontextmanager

import yaml

from benchmarks.systems import LITELLM_HOME, install_litellm, running
from tests.support.processes import ROOT, free_port

LITELLM_KEY = "sk-benchmark-key-of-no-value"
PORTKEY_VERSION = "1.15.2"
PORTKEY_HOME = ROOT / ".tools" / f"portkey-{PORTKEY_VERSION}"
# Portkey has no setting for its host, and would listen on every address.
ON_LOOPBACK = """
const { prototype } = require("node:net").Server, { listen } = prototype;
prototype.listen = function (port, _host, ready) {
  return listen.call(this, port, "127.0.0.1", ready);
};
"""


def available():
    return {"LiteLLM": litellm} | ({"Portkey": portkey} if shutil.which("npm") else {})


@asynccontextmanager
async def litellm(folder, provider):
    install_litellm()
    route = {"model": "openai/gpt-4o-mini", "api_base": f"{provider.url}/v1", "api_key": "none"}
    config = {
        "model_list": [{"model_name": "low", "litellm_params": route}],
        "general_settings": {"master_key": LITELLM_KEY},
    }
    (path := folder / "litellm.yaml").write_text(yaml.safe_dump(config))
    command = [LITELLM_HOME / "bin" / "litellm", "--config", path, "--num_workers", "2"]
    command += ["--host", "127.0.0.1", "--port", str(port := free_port())]
    # By default a worker that is slow to start is killed, again and again, and one serves alone.
    command += ["--timeout_worker_healthcheck", "300"]
    variables = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_MODE": "PRODUCTION",
        "LITELLM_LOG": "ERROR",
    }
    async with running(folder, command, port, "/health/liveliness", variables) as system:
        system.headers = {"Authorization": f"Bearer {LITELLM_KEY}"}
        yield system


@asynccontextmanager
async def portkey(folder, provider):
    server = PORTKEY_HOME / "node_modules/@portkey-ai/gateway/build/start-server.js"
    if not server.exists():
        print(f"Installing Portkey {PORTKEY_VERSION} into {PORTKEY_HOME}", file=sys.stderr)
        options = ["--silent", "--ignore-scripts", "--prefix", PORTKEY_HOME]
        subprocess.run(
            ["npm", "install", *options, f"@portkey-ai/gateway@{PORTKEY_VERSION}"], check=True
        )
    (preload := folder / "loopback.cjs").write_text(ON_LOOPBACK)
    command = [
        "node",
        "--require",
        preload,
        server,
        "--headless",
        f"--port={(port := free_port())}",
    ]
    async with running(folder, command, port, "/", {"NODE_ENV": "production"}) as system:
        assert {each.laddr.ip for each in system.process.net_connections()} == {"127.0.0.1"}
        system.headers = {
            "Authorization": "Bearer none",
            "x-portkey-provider": "openai",
            "x-portkey-custom-host": f"{provider.url}/v1",
        }
        yield system
