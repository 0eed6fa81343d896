"""Finds the two server programs, and installs those that are missing."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from domain.errors import SetupError

# Not in root's home, which the account that PostgreSQL runs under cannot enter.
_SHARED_TOOLS = Path("/opt/letopis-servers")
_OWN_TOOLS = Path(platformdirs.user_data_dir("letopis-servers"))


@dataclass(frozen=True)
class Found:
    path: Path
    version: tuple[int, ...]
    variables: Mapping[str, str]  # that it needs in order to run


@dataclass(frozen=True)
class Program:
    title: str
    executable: str
    oldest: tuple[int, ...]
    path_variable: str
    url_variable: str
    folders: tuple[str, ...]  # patterns, from the root
    debian: tuple[str, ...]
    homebrew: str
    libraries: tuple[str, ...] = ("usr/lib/*-linux-gnu*", "lib/*-linux-gnu*")

    @property
    def wanted(self) -> str:
        return f"{self.title} {_dotted(self.oldest)} or later"

    def find(self) -> Found:
        too_old = None
        for path, variables in self._candidates():
            found = Found(path, _version(path, variables), variables)
            if found.version >= self.oldest:
                return found
            too_old = too_old or (found if found.version else None)
        problem = f"{self.title} is not installed"
        if too_old:
            problem = f"{too_old.path} is version {_dotted(too_old.version)}, which is too old"
        elif chosen := os.environ.get(self.path_variable):
            problem = f"{self.path_variable} is {chosen}, which does not run"
        raise SetupError(
            f"{problem}. Letopis needs {self.wanted}: run `letopis install-servers`, "
            f"or set {self.url_variable} to a server of your own."
        )

    def install_if_missing(self) -> None:
        try:
            self.find()
        except SetupError:
            if os.environ.get(self.path_variable):
                raise
            self._install()
            self.find()

    def _install(self) -> None:
        folder = (_OWN_TOOLS if os.geteuid() else _SHARED_TOOLS) / self.executable
        command, where = None, ""
        if shutil.which("apt-get") and shutil.which("dpkg"):
            script = Path(__file__).with_name("unpack-debs.sh")
            command, where = ["sh", str(script), str(folder), *self.debian], f"into {folder}"
        elif shutil.which("brew"):
            command, where = ["brew", "install", self.homebrew], "with Homebrew"
        if command:
            print(f"Installing {self.wanted} {where}", file=sys.stderr)
        if not command or subprocess.run(command, stdout=sys.stderr, umask=0o022).returncode:
            raise SetupError(
                f"Letopis cannot install {self.title} here. Install {self.wanted}, so that "
                f"`{self.executable}` is on PATH, or set {self.url_variable}."
            )

    def _candidates(self) -> Iterator[tuple[Path, dict[str, str]]]:
        if chosen := os.environ.get(self.path_variable):
            yield Path(chosen).absolute(), {}
            return
        if on_path := shutil.which(self.executable):
            yield Path(on_path).resolve(), {}
        if brew := shutil.which("brew"):  # it keeps PostgreSQL off PATH, and may be anywhere
            yield Path(brew).parent.parent / "opt" / self.homebrew / "bin" / self.executable, {}
        for root in (Path("/"), _OWN_TOOLS / self.executable, _SHARED_TOOLS / self.executable):
            libraries = [path for pattern in self.libraries for path in root.glob(pattern)]
            variables = {"LD_LIBRARY_PATH": ":".join(map(str, libraries))} if root.name else {}
            for folder in self.folders:
                for path in sorted(root.glob(f"{folder}/{self.executable}"), reverse=True):
                    yield path, variables


def _version(path: Path, variables: Mapping[str, str]) -> tuple[int, ...]:
    try:
        run = subprocess.run([path, "--version"], capture_output=True, env=os.environ | variables)
    except OSError:
        return ()
    match = re.search(rb"\d+(\.\d+)*", run.stdout)
    return tuple(map(int, match[0].split(b"."))) if match else ()


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


NATS = Program(
    title="nats-server",
    executable="nats-server",
    oldest=(2, 10),
    path_variable="NATS_SERVER_PATH",
    url_variable="NATS_URL",
    folders=("usr/sbin", "usr/bin", "opt/homebrew/bin", "usr/local/bin"),
    debian=("--at-least", "2.10", "nats-server"),
    homebrew="nats-server",
)
POSTGRES = Program(
    title="PostgreSQL",
    executable="postgres",
    oldest=(15,),
    path_variable="POSTGRES_PATH",
    url_variable="DATABASE_URL",
    folders=(
        "usr/lib/postgresql/*/bin",
        "usr/pgsql-*/bin",
        "opt/homebrew/opt/postgresql*/bin",
        "usr/local/opt/postgresql*/bin",
    ),
    debian=("postgresql",),
    homebrew="postgresql@17",
)
