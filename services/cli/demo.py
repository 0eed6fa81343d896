"""`letopis demo`: fills the sample workspace, on a Letopis where no model can be billed."""

import asyncio
import socket
import tempfile
from collections.abc import Mapping, Sequence
from datetime import timedelta

import click
import uvloop

from domain.errors import Refusal, SetupError
from services.bootstrap import serving
from services.cli.calling import read, session_with
from services.cli.credentials import local_link, local_token
from services.cli.sample_play import Play
from services.contracts.resources import Level
from services.local_servers.process import Server
from services.settings.config import Config
from services.settings.environment import Environment, read_environment, read_variables
from services.settings.sample import SAMPLE_CONFIG, SAMPLE_WORKSPACE, load_sample

PERMISSIONS = ("admin", "auditor", "global", "canManageEmployeeProfiles")


@click.command()
def demo() -> None:
    """Fill a sample workspace, and print a link to its console."""
    environment = read_environment(read_variables())
    if uvloop.run(_runs_on_the_mock(environment)):
        uvloop.run(_fill(environment))
        return
    click.echo("No Letopis runs here on the mock provider, so a temporary one starts.", err=True)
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
    except (SetupError, Refusal, TimeoutError):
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
    ready = asyncio.get_running_loop().create_future()

    def on_ready(environment: Environment, _: Config, __: Sequence[Server]) -> None:
        ready.set_result(environment)

    async def fill() -> None:
        await _fill(await ready)
        click.echo("Ctrl-C stops it, and removes its data.", err=True)

    parts = [asyncio.create_task(each) for each in (serving.serve(variables, on_ready), fill())]
    try:
        for ending in asyncio.as_completed(parts):
            await ending
            if parts[0].done():
                break
    finally:
        for part in parts:
            part.cancel()
        await asyncio.wait(parts)
