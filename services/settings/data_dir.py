"""DATA_DIR, and the secrets that are generated into it."""

import secrets
import tempfile
from collections.abc import Callable
from contextlib import suppress
from os import fsync
from pathlib import Path

from domain.errors import SetupError
from services.settings.environment import Environment


def prepare(data_dir: Path) -> Path:
    try:
        # A folder that exists keeps its mode: everything put into it is closed by itself.
        data_dir.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=data_dir).close()
    except OSError as error:
        raise SetupError(f"Cannot use DATA_DIR {data_dir}: {error.strerror}.") from None
    return data_dir


def remembered(data_dir: Path, name: str, make: Callable[[], str] = secrets.token_hex) -> str:
    """The value kept under `name`, which the first process to ask for it makes."""
    path = prepare(data_dir) / name
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=data_dir) as draft, suppress(FileExistsError):
            draft.write(make())
            draft.flush()
            fsync(draft.fileno())
            path.hardlink_to(draft.name)  # whole or not at all, and never over another's
    return path.read_text().strip()


def server_secret(environment: Environment) -> str:
    return environment.server_secret or _generated(environment, "SERVER_SECRET")


def master_key(environment: Environment) -> str:
    return environment.master_key or _generated(environment, "MASTER_KEY")


def existing_master_key(environment: Environment) -> str | None:
    is_kept = not environment.nats_url and (environment.data_dir / "master-key").exists()
    return master_key(environment) if environment.master_key or is_kept else None


def _generated(environment: Environment, variable: str) -> str:
    if environment.nats_url:
        raise SetupError(
            f"{variable} is required with NATS_URL: any string of 32 or more characters, "
            "the same on every replica."
        )
    return remembered(environment.data_dir, variable.lower().replace("_", "-"))
