"""A backup: a ZIP file with the server's own snapshot of each stream, and a manifest."""

import zipfile
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from domain.base import Value
from domain.errors import SetupError

MANIFEST = "manifest.json"


class Snapshot(Value, frozen=True):
    config: dict[str, Any]
    state: dict[str, Any]


class Manifest(Value, frozen=True):
    format: Literal[1]
    at: datetime
    server_version: str
    master_record: bytes  # by which a restore checks MASTER_KEY before it writes anything
    streams: dict[str, Snapshot]


def member_of(stream: str) -> str:
    return f"{stream}.tar.s2"


def checked_manifest(path: Path) -> Manifest:
    """Reads the whole file, against its checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
            for stream in manifest.streams:
                archive.getinfo(member_of(stream))
            if damaged := archive.testzip():
                raise SetupError(f"{path} is damaged: the checksum of {damaged} is wrong.")
    except zipfile.BadZipFile, KeyError, msgspec.DecodeError, NotImplementedError:
        raise SetupError(f"{path} is not a whole backup of Letopis.") from None
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    return manifest
