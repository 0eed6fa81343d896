"""`letopis demo`: fills the sample workspace, on a Letopis where no model can be billed."""

import asyncio
import signal
import socket
import tempfile
from collections.abc import Mapping
from datetime import timedelta

import click
import uvloop

from domain.errors import Refusal, SetupError
from services.bootstrap import serving
from services.cli.calling import read, session_with
from services.cli.credentials import local_link, local_token
from services.cli.sample_play import Play
from services.contracts.resources import Level
from services.settings.environment import Environment, read_environment, read_variables
from services.settings.sample import SAMPLE_CONFIG, SAMPLE_WORKSPACE, load_sample
from services.telemetry import configure_logging

PERMISSIONS = ("admin", "auditor", "global", "canManageEmployeeProfiles")


@click.command()
def demo() -> None:
    """Fill a sample workspace, and print a link to its console."""
    environment = read_environment(read_variables())
    if uvloop.run(_runs_on_the_mock(environment)):
        uvloop.run(_fill(environment))
        return
    click.echo("No Letopis runs here on the mock provider, so a temporary one starts.", err=True)
    configure_logging("warning")
    with tempfile.TemporaryDirectory(prefix="letopis-demo-") as folder:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        variables = {"DATA_DIR": folder, "PORT": str(port), "CONFIG_PATH": str(SAMPLE_CONFIG)}
        uvloop.run(_serve_and_fill(variables | {"TOKENIZER_DOWNLOAD": "0"}))


def _token(environment: Environment) -> str:
    return local_token(environment, SAMPLE_WORKSPACE, "demo", ["platform", "global"], timedelta(1))


async def _runs_on_the_mock(environment: Environment) -> bool:
    url = environment.base_url
    try:
        async with asyncio.timeout(10), session_with(url, _token(environment)) as http:
            registries = [
                await read(await http.get(url + path), list[Level])
                for path in ("/levels", "/asr-levels")
            ]
    except SetupError, Refusal, TimeoutError:
        return False
    return all(levels and all(each.mock for each in levels) for levels in registries)


async def _fill(environment: Environment) -> None:
    click.echo(f"Filling the workspace {SAMPLE_WORKSPACE}...", err=True)
    script, url = load_sample(), environment.base_url
    async with session_with(url, _token(environment)) as http:
        try:
            await Play(http, url, script).run()
        except Refusal as refusal:
            raise SetupError(f"The sample could not be made: {refusal}") from None
    user = next(iter(script.people))
    link = local_link(environment, SAMPLE_WORKSPACE, user, PERMISSIONS, timedelta(days=30))
    click.echo(f"Open the console, with sample data:\n  {link}")


async def _serve_and_fill(variables: Mapping[str, str]) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    ready: asyncio.Future[Environment] = loop.create_future()
    loop.add_signal_handler(signal.SIGHUP, stop.set)  # the terminal has been closed

    async def fill() -> None:
        try:
            await _fill(await asyncio.shield(ready))
        except Exception:
            stop.set()
            raise
        click.echo("Ctrl-C stops it, and removes its data.", err=True)

    filling, stopping = asyncio.create_task(fill()), asyncio.create_task(stop.wait())
    stopping.add_done_callback(lambda _: filling.cancel())
    try:
        await serving.serve(variables, lambda environment, *_: ready.set_result(environment), stop)
    except SetupError:
        if not stop.is_set():  # Ctrl-C also reaches a server that is being set up
            raise
    if filling.done() and not filling.cancelled():
        filling.result()
