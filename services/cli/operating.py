"""The commands of an operator: backup, restore, erasures and dead-letters."""

import sys
from collections.abc import Mapping
from pathlib import Path

import click
import msgspec
import uvloop

from domain.errors import Refusal, SetupError
from projections.directory import erased_users
from services.audit.spreadsheet import printable
from services.bootstrap import operating
from services.cli.long_runs import prepare_for_long_run
from services.contracts.inbound import WORKSPACE_ID
from services.operations import dead_letters as dead
from services.operations.archive import Manifest
from services.operations.erasures import Erasure, read_erasures
from services.settings.data_dir import existing_master_key
from services.settings.environment import Environment, read_environment, read_variables
from services.settings.loading import load_config
from services.store.keyring import opened_master

_EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Write every stream into FILE, while Letopis is stopped."""
    prepare_for_long_run()
    environment = read_environment(variables := read_variables())
    click.echo("Backing up...", err=True)
    manifest = uvloop.run(operating.back_up(variables, file))
    click.echo(f"{file} holds {_contents(manifest)}.")
    click.echo(_key_to_keep(environment, manifest))


def _key_to_keep(environment: Environment, manifest: Manifest) -> str:
    """A wrong key must show now, while the right one can still be found."""
    if (key := existing_master_key(environment)) is None:
        return "It cannot be restored without MASTER_KEY, which is unset here and was not checked."
    name = "MASTER_KEY" if environment.master_key else environment.data_dir / "master-key"
    try:
        opened_master(manifest.master_record, key)
    except SetupError:
        raise SetupError(
            f"The backup is whole, but {name} does not open it. "
            "A restore needs the MASTER_KEY that the first start had."
        ) from None
    return f"{name} opens it, and is not in it. Keep that apart: a restore needs both."


@click.command()
@click.argument("file", type=_EXISTING)
@click.option(
    "--erasures", type=_EXISTING, help="To apply again, as `letopis erasures` prints them."
)
@click.option("--no-erasures", is_flag=True, help="Let whoever was erased since be readable again.")
def restore(file: Path, erasures: Path | None, no_erasures: bool) -> None:
    """Put a backup into a NATS with no data, and rebuild the projections."""
    if bool(erasures) == no_erasures:
        raise click.UsageError(
            "A backup holds the keys of users who were erased after it. "
            "Give either --erasures FILE, to destroy those again, or --no-erasures."
        )
    prepare_for_long_run()
    given = read_erasures(erasures) if erasures else []
    click.echo("Restoring...", err=True)
    manifest, erased = uvloop.run(operating.bring_back(read_variables(), file, given))
    click.echo(f"Restored {_contents(manifest)}, as of {manifest.at:%Y-%m-%dT%H:%M:%SZ}.")
    if erasures:
        click.echo(f"Later erasures that were applied again: {erased}.")
    else:
        click.echo("Whoever was erased since is readable, until `user.erased` is sent anew.")


def _contents(manifest: Manifest) -> str:
    log, ledger = (manifest.streams[name].state["messages"] for name in ("LOG", "LEDGER"))
    return f"{log:,} commits of the log, and {ledger:,} of ledgers"


@click.command()
def erasures() -> None:
    """Print who has been erased, one a line, for a restore to apply again."""

    async def run() -> None:
        async with operating.open_existing_store(read_variables()) as store:
            for user, at in await erased_users(await store.current_projections()):
                click.echo(msgspec.json.encode(Erasure(*user, at)))

    prepare_for_long_run()
    uvloop.run(run())


@click.command("dead-letters")
@click.argument("numbers", type=int, nargs=-1)
@click.option("--workspace", help="[default: all]")
@click.option("--resend", "action", flag_value="resend", help="Send them again, oldest first.")
@click.option("--discard", "action", flag_value="discard", help="Delete them, with their audio.")
@click.option("--all", "is_all", is_flag=True, help="Lets --discard go without NUMBERS.")
def dead_letters(
    numbers: tuple[int, ...], workspace: str | None, action: str | None, is_all: bool
) -> None:
    """List rejected events and failed chunks: all of them, or those with these NUMBERS."""
    if action == "discard" and bool(numbers) == is_all:
        raise click.UsageError("--discard cannot be undone. Give it either NUMBERS or --all.")
    if workspace is not None and not WORKSPACE_ID.fullmatch(workspace):
        raise click.BadParameter(f"expected {WORKSPACE_ID.pattern}", param_hint="--workspace")
    prepare_for_long_run()
    is_done = uvloop.run(_see_to(read_variables(), workspace, set(numbers), action))
    sys.exit(0 if is_done else 1)


async def _see_to(
    variables: Mapping[str, str], workspace: str | None, numbers: set[int], action: str | None
) -> bool:
    config = load_config(read_environment(variables).config_path, variables)
    found, is_done = set(), True
    async with operating.open_existing_store(variables) as store:
        async for letter in dead.letters(store.broker, workspace):
            if numbers and letter.delivery.sequence not in numbers:
                continue
            found.add(letter.delivery.sequence)
            outcome = f"{letter.error.code}: {letter.error.message}"
            try:
                if action == "resend":
                    await dead.send_again(store, config, letter)
                    outcome = "sent again"
                elif action == "discard":
                    await dead.discard(store, letter)
                    outcome = "discarded"
            except Refusal as refusal:
                outcome, is_done = f"not sent: {refusal}", False
            delivery = letter.delivery
            names = delivery.workspace, letter.type[:60] or "-", letter.event_id[:200] or "-"
            cells = str(delivery.sequence), f"{delivery.at:%Y-%m-%dT%H:%M:%SZ}", *names, outcome
            click.echo("\t".join(map(printable, cells)))
    for number in sorted(numbers - found):
        click.echo(f"There is no dead letter {number}.", err=True)
    if not (found or numbers):
        click.echo("There are no dead letters.", err=True)
    return is_done and numbers <= found
