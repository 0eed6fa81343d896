"""The `letopis` command. Its heavy imports are lazy, so that the light subcommands are quick."""

import asyncio
import resource
import shutil
import sys
import tempfile
from contextlib import suppress
from datetime import timedelta
from functools import partial
from importlib import import_module
from typing import BinaryIO, get_args

import click
import uvloop

from domain.errors import SetupError, Unavailable
from services.cli.credentials import local_link, local_token
from services.cli.long_runs import prepare_for_long_run
from services.contracts.tokens import Permission
from services.settings.environment import read_environment, read_variables
lazy from services.bootstrap import servers, serving
lazy from services.cli.banner import print_banner, print_client_banner
lazy from services.cli.chat import run_chat
lazy from services.cli.transcribing import Recording
lazy from services.cli.transcribing import transcribe as send_recording
lazy from services.local_servers.programs import NATS, POSTGRES

_ELSEWHERE = {"audit": "audit", "demo": "demo"} | dict.fromkeys(
    ("backup", "restore", "erasures", "dead-letters"), "operating"
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *_ELSEWHERE])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _ELSEWHERE:
            return super().get_command(ctx, cmd_name)
        module = import_module(f"services.cli.{_ELSEWHERE[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command


@click.group(cls=_Commands)
@click.version_option(package_name="letopis")
def letopis() -> None:
    """The AI assistant behind a workplace chat platform."""


@letopis.command()
def serve() -> None:
    """Run the roles in MODE."""
    # Each stream takes two sockets, and the usual soft limit is 1,024.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS refuses its own hard limit
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    variables = read_variables()
    if read_environment(variables).is_client:
        run = partial(serving.serve_client, variables, print_client_banner)
    else:
        run = partial(serving.serve, variables, print_banner, asyncio.Event())
    prepare_for_long_run()
    uvloop.run(run())


@letopis.command()
def rebuild() -> None:
    """Rebuild every projection from the log, while reads go on."""
    run = partial(servers.rebuild, read_variables())
    prepare_for_long_run()
    click.echo("Rebuilding the projections...", err=True)
    uvloop.run(run())
    click.echo("The projections are rebuilt.")


@letopis.command()
@click.option("--workspace", required=True)
@click.option("--user", required=True)
@click.option(
    "--permission",
    "permissions",
    multiple=True,
    type=click.Choice(get_args(Permission), case_sensitive=False),
)
@click.option("--days", default=30, show_default=True, type=click.IntRange(1, 3650))
@click.option("--link", is_flag=True, help="Print a link that signs in to the console, once.")
def token(workspace: str, user: str, permissions: tuple[str, ...], days: int, link: bool) -> None:
    """Print a bearer token."""
    environment, make = read_environment(read_variables()), local_link if link else local_token
    click.echo(make(environment, workspace, user, permissions, timedelta(days)))


@letopis.command()
@click.argument("question", required=False)
@click.option("--workspace", default="demo", show_default=True)
@click.option("--user", default="me", show_default=True)
@click.option("--level", help="The level to ask at.")
@click.option("--url", help="Where Letopis runs.  [default: from HOST and PORT]")
@click.option("--token", "bearer", envvar="LETOPIS_TOKEN", help="In place of workspace and user.")
def chat(
    question: str | None,
    workspace: str,
    user: str,
    level: str | None,
    url: str | None,
    bearer: str | None,
) -> None:
    """Talk to a running Letopis, or ask it one QUESTION."""
    environment = read_environment(read_variables())
    bearer = bearer or local_token(environment, workspace, user, (), timedelta(days=1))
    sys.exit(0 if run_chat(url or environment.base_url, bearer, level, question) else 1)


@letopis.command()
@click.argument("file", type=click.File("rb"))
@click.option("--workspace", default="demo", show_default=True)
@click.option("--user", default="me", show_default=True, help="Who speaks.")
@click.option("--language", help="Its code, such as en.  [default: the model tells]")
@click.option("--space", help="Whose settings apply.")
@click.option("--summary", is_flag=True, help="Have it summarised too.")
@click.option("--url", help="Where Letopis runs.  [default: from HOST and PORT]")
@click.option("--token", "bearer", envvar="LETOPIS_TOKEN", help="With the permission platform.")
def transcribe(
    file: BinaryIO,
    workspace: str,
    user: str,
    language: str | None,
    space: str | None,
    summary: bool,
    url: str | None,
    bearer: str | None,
) -> None:
    """Send a recording (WAV, Ogg, FLAC or MP3) through a running Letopis, and print the minutes."""
    environment = read_environment(read_variables())
    bearer = bearer or local_token(environment, workspace, user, ("platform",), timedelta(days=1))
    url = (url or environment.base_url).rstrip("/")
    with tempfile.TemporaryFile() as copy:
        if not file.seekable():  # a pipe
            shutil.copyfileobj(file, copy)
        recording = Recording(file if file.seekable() else copy, user, language, space)
        is_whole = asyncio.run(send_recording(url, bearer, recording, with_summary=summary))
    sys.exit(0 if is_whole else 1)


@letopis.command()
def install_servers() -> None:
    """Install nats-server and PostgreSQL, unless they are there or have a URL."""
    if read_environment(read_variables()).is_client:
        return  # it runs no server
    for program in (NATS, POSTGRES):
        if program.url_variable not in read_variables():
            program.install_if_missing()


def main() -> None:
    try:
        letopis(prog_name="letopis")
    except (SetupError, Unavailable) as error:
        sys.exit(f"letopis: {error}")
