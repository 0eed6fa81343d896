"""What `letopis serve` prints once it is ready."""

import json
import os
import shlex
import sys
from collections.abc import Sequence
from datetime import timedelta
from urllib.parse import urlsplit

from services.cli.credentials import local_link
from services.local_servers.process import Server
from services.settings.config import Config
from services.settings.environment import Environment

NEWCOMER = ("admin", "auditor", "global")  # every page, but not the buying of tokens


def print_banner(environment: Environment, config: Config, private: Sequence[Server]) -> None:
    level = config.llm.levels().default
    provider = config.llm.serving(level)[0]
    lines = [
        f"Letopis is serving at {environment.base_url} ({', '.join(sorted(environment.roles))}).",
        f"The level {level!r} is answered by {provider.serves[level].model} ({provider.id}).",
    ]
    if config.asr:
        heard_by = config.asr.models_at(config.asr.levels().default)[0]
        lines.append(f"Audio is transcribed by {heard_by.name} ({heard_by.provider_id}).")
    for server in private:
        if (credentials := server.home / "platform.json").exists():
            lines += [
                f"NATS is at nats://127.0.0.1:{urlsplit(server.url).port}; "
                f"a platform's credentials are in {credentials}",
                "",
                "Open the console (the link works once, within an hour):",
                f"  {local_link(environment, 'demo', 'me', NEWCOMER, timedelta(days=30))}",
                "",
                "Try it:",
                _curl(environment),
                "",
            ]
    print("\n".join(lines), flush=True)


def print_client_banner(environment: Environment, models: Sequence[str]) -> None:
    print(f"The client {environment.client_id!r} is serving {', '.join(models)}.", flush=True)


def _curl(environment: Environment) -> str:
    """The command fetches its own token, so that none lands in a log of this output."""
    started_as = os.environ.get("LETOPIS_COMMAND", sys.argv[0])
    letopis = [sys.executable, "-m", "services.cli"] if started_as.endswith(".py") else [started_as]
    token = f"DATA_DIR={shlex.quote(str(environment.data_dir))} {shlex.join(letopis)} token"
    event = {"type": "message.posted", "id": "hello", "userId": "me", "conversationId": "hello"}
    event |= {"kind": "direct", "text": "Hello!"}
    return (
        f"  curl -sS '{environment.base_url}/events?wait=true' \\\n"
        f'    -H "Authorization: Bearer $({token} --workspace demo --user me)" \\\n'
        f"    -d '{json.dumps(event)}'"
    )
