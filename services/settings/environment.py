"""The environment variables."""

import os
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from domain.errors import SetupError

PACKAGE_ROOT = Path(__file__).parents[2]
ROLES = ("event-router", "llm-router", "stt-worker", "memory-worker", "projector", "api")
CLIENT = "client"  # a role that runs alone
LOG_LEVELS = ("info", "warning", "error")
SHORTEST_SECRET = 32
LONGEST_CLIENT_ID = 200


@dataclass(frozen=True)
class NatsFiles:
    creds: Path | None = None
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None


@dataclass(frozen=True)
class Environment:
    data_dir: Path
    host: str
    port: int
    config_path: Path | None
    roles: frozenset[str]
    provider_ids: tuple[str, ...]
    client_id: str
    tokenizer_download: bool
    log_level: str
    nats_files: NatsFiles
    datalab_url: str | None
    datalab_api_key: str | None = field(repr=False)
    nats_url: str | None = field(repr=False)
    database_url: str | None = field(repr=False)
    server_secret: str | None = field(repr=False)
    master_key: str | None = field(repr=False)

    @property
    def is_client(self) -> bool:
        return CLIENT in self.roles

    @property
    def base_url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"


def read_variables() -> dict[str, str]:
    """A blank variable is unset, and an env file saved on Windows leaves no carriage return."""
    return {name: value.strip() for name, value in os.environ.items() if value.strip()}


def read_environment(variables: Mapping[str, str]) -> Environment:
    port = variables.get("PORT", "4010")
    if not re.fullmatch(r"[0-9]{1,5}", port) or not 0 < int(port) < 65536:
        raise SetupError(f"PORT is {port!r}: expected a number from 1 to 65535.")
    download = variables.get("TOKENIZER_DOWNLOAD", "1").lower()
    if download not in ("0", "1", "false", "true"):
        raise SetupError(f"TOKENIZER_DOWNLOAD is {download!r}: expected 0 or 1.")
    roles = set(_items(variables.get("MODE", "all").lower()))
    if not roles or not (roles <= {"all", *ROLES} or roles == {CLIENT}):
        expected = f"all, a comma-separated list of {', '.join(ROLES)}, or {CLIENT} alone"
        raise SetupError(f"MODE is {variables['MODE']!r}: expected {expected}.")
    client_id = variables.get("CLIENT_ID") or socket.gethostname()
    if len(client_id) > LONGEST_CLIENT_ID or not client_id.isprintable():
        raise SetupError(f"CLIENT_ID: expected up to {LONGEST_CLIENT_ID} printable characters.")
    for name in ("SERVER_SECRET", "MASTER_KEY"):
        if name in variables and len(variables[name]) < SHORTEST_SECRET:
            raise SetupError(f"{name} is too short: expected {SHORTEST_SECRET} characters or more.")
    if not re.match(r"https?://[^/\s]", variables.get("DATALAB_URL", "https://unset")):
        raise SetupError("DATALAB_URL must begin with https:// or http://.")
    if not re.fullmatch(r"[!-~]*", variables.get("DATALAB_API_KEY", "")):
        raise SetupError("DATALAB_API_KEY holds a space, or a character that no key has.")
    if (log_level := variables.get("LOG_LEVEL", "info").lower()) not in LOG_LEVELS:
        raise SetupError(f"LOG_LEVEL is {log_level!r}: expected one of {', '.join(LOG_LEVELS)}.")

    data_dir = variables.get("DATA_DIR") or platformdirs.user_data_dir("letopis")
    config_path = variables.get("CONFIG_PATH")
    return Environment(
        data_dir=Path(data_dir).expanduser().absolute(),
        host=variables.get("HOST", "127.0.0.1"),
        port=int(port),
        config_path=Path(config_path).expanduser() if config_path else None,
        roles=frozenset(ROLES if "all" in roles else roles),
        provider_ids=tuple(_items(variables.get("LLM_PROVIDER_IDS", ""))),
        client_id=client_id,
        tokenizer_download=download in ("1", "true"),
        log_level=log_level,
        nats_files=NatsFiles(
            *(_file(variables, f"NATS_{n}") for n in ("CREDS", "CA", "CERT", "KEY"))
        ),
        datalab_url=variables.get("DATALAB_URL"),
        datalab_api_key=variables.get("DATALAB_API_KEY"),
        nats_url=variables.get("NATS_URL"),
        database_url=variables.get("DATABASE_URL"),
        server_secret=variables.get("SERVER_SECRET"),
        master_key=variables.get("MASTER_KEY"),
    )


def _file(variables: Mapping[str, str], name: str) -> Path | None:
    path = Path(variables[name]).expanduser() if name in variables else None
    if path and not (path.is_file() and os.access(path, os.R_OK)):
        raise SetupError(f"{name} is {path}: expected a readable file.")
    return path


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
