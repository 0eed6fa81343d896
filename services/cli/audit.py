"""`letopis audit`. It exits 1 for a fault in the books, and 2 where it could not run."""

import io
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from datetime import date, datetime
from tempfile import TemporaryFile
from typing import IO, BinaryIO

import click
import uvloop

from domain.errors import SetupError, Unavailable
from services.audit import printing, sources, spreadsheet
from services.audit.live import Projections, verify_servers, verify_stream
from services.audit.report import Broken, Progress
from services.audit.statement import Period, Statement, make_statement
from services.audit.verify import verify_alone
from services.bootstrap.servers import open_audited_database, open_audited_nats
from services.cli.long_runs import prepare_for_long_run
from services.cli.progress import showing_progress
from services.contracts.audit import Report, read_head
from services.contracts.inbound import WORKSPACE_ID, read_time
from services.settings.environment import read_environment, read_variables
from services.store.commits import hash_of

Command = Callable[..., None]


def _workspace(text: str) -> str:
    if not WORKSPACE_ID.fullmatch(text := text.strip()):
        raise ValueError(f"Expected a workspace id, which matches {WORKSPACE_ID.pattern}.")
    return text


def _time(text: str) -> datetime:
    return read_time("--at", text)


def _period(text: str) -> Period:
    with suppress(ValueError):
        return date.fromisoformat(text.strip())
    with suppress(ValueError):
        return read_time("--period", text)
    raise ValueError("Expected a window's start, as in 2026-08-01 or 2026-08-01T00:00:00+09:00.")


def _formats(*names: str) -> Callable[[Command], Command]:
    choices = click.Choice(names, case_sensitive=False)
    return click.option("--format", "form", type=choices, default="table", show_default=True)


@contextmanager
def _exiting() -> Iterator[None]:
    """Keeps the status 1 for a fault in the books."""
    prepare_for_long_run()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except Broken as broken:
        sys.exit(f"letopis: The ledger is broken: {spreadsheet.printable(str(broken))}.")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except (SetupError, Unavailable, OSError) as error:
        if not isinstance(error, BrokenPipeError):
            click.echo(f"letopis: {error}", err=True)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python tries once more as it exits
        sys.exit(2)


_file = click.option("--file", type=click.File("rb"), help="An export, in place of the servers.")
_one_workspace = click.option("--workspace", type=_workspace, metavar="W", required=True)


@click.group()
def audit() -> None:
    """Replay the billing history, and prove it."""


@audit.command()
@click.option("--workspace", type=_workspace, metavar="W", help="[default: all]")
@_file
@click.option(
    "--expect", type=read_head, metavar="HEAD", multiple=True, help="A head noted earlier."
)
@click.option("--ledger-only", is_flag=True, help="Skip the requests and the projections.")
@click.option("--schema", help="Where the database holds those of several installations.")
@_formats("table", "json")
@_exiting()
def verify(
    workspace: str | None,
    file: BinaryIO | None,
    expect: tuple[str, ...],
    ledger_only: bool,
    schema: str | None,
    form: str,
) -> None:
    """Recompute every hash, charge and balance, and print the head."""

    async def check(progress: Progress) -> Report:
        if file:
            source = sources.from_file(file, progress)
            return await verify_alone(source, workspace, expect, "An export holds only the ledger.")
        environment = read_environment(read_variables())
        async with open_audited_nats(environment) as broker:
            if ledger_only:
                return await verify_stream(broker, workspace, expect, progress)
            projections = Projections(open_audited_database(environment), schema)
            return await verify_servers(broker, projections, workspace, expect, progress)

    with showing_progress() as progress:
        report = uvloop.run(check(progress))
    write = printing.write_report_json if form == "json" else printing.write_report_table
    write(report, sys.stdout)
    sys.exit(0 if report.ok else 1)


@audit.command()
@_one_workspace
@_exiting()
def export(workspace: str) -> None:
    """Print a ledger's commits, one a line, exactly as they are stored."""

    async def copy(progress: Progress) -> tuple[int, bytes]:
        count, last = 0, b""
        async with _source(None, workspace, progress) as source, aclosing(source.batches):
            async for batch in source.batches:
                sys.stdout.buffer.write(b"".join([message.data + b"\n" for message in batch]))
                count, last = count + len(batch), batch[-1].data
        sys.stdout.buffer.flush()
        if not count:
            raise SetupError(f"The workspace {workspace} has no ledger.")
        return count, last

    with showing_progress(may_draw=not sys.stdout.isatty()) as progress:
        count, last = uvloop.run(copy(progress))
    click.echo(f"Exported {count:,} commits, unchecked. The head is {hash_of(last)}.", err=True)


@audit.command()
@_one_workspace
@click.option("--period", type=_period, metavar="START", help="The window that starts then.")
@click.option("--window", type=click.IntRange(1), metavar="N", help="The ledger's Nth window.")
@click.option("--at", type=_time, metavar="T", help="The window as it stood then.")
@_file
@_formats("table", "csv", "json")
@_exiting()
def statement(
    workspace: str,
    period: Period | None,
    window: int | None,
    at: datetime | None,
    file: BinaryIO | None,
    form: str,
) -> None:
    """Print one window, by default the current: its balances, its charges and the head."""
    if sum(map(bool, (period, window, at))) > 1:
        raise click.UsageError("Give only one of --period, --window and --at.")
    write = {
        "table": printing.write_statement_table,
        "csv": spreadsheet.write_csv,
        "json": printing.write_statement_json,
    }[form]

    async def make(lines: IO[bytes], progress: Progress) -> Statement:
        async with _source(file, workspace, progress) as source:
            return await make_statement(source, workspace, period or window, at, lines)

    with TemporaryFile() as lines:
        with showing_progress() as progress:
            made = uvloop.run(make(lines, progress))
        write(made, sys.stdout)


@asynccontextmanager
async def _source(
    file: BinaryIO | None, workspace: str, progress: Progress
) -> AsyncIterator[sources.Source]:
    if file:
        yield sources.from_file(file, progress)
        return
    async with open_audited_nats(read_environment(read_variables())) as broker:
        yield await sources.from_ledger(broker, workspace, progress)
