"""Progress on standard error: a bar in a terminal, and else a line now and then."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

lazy from rich.console import Console
lazy from rich.progress import Progress as Bar
lazy from rich.progress import TaskID

from services.audit.report import Progress

QUIET_S = 1  # a shorter run shows none
LINE_EVERY_S = 5


@contextmanager
def showing_progress(doing: str = "Reading", *, may_draw: bool = True) -> Iterator[Progress]:
    with _bar(doing) if may_draw and sys.stderr.isatty() else _lines(doing) as progress:
        yield progress


@contextmanager
def _bar(doing: str) -> Iterator[Progress]:
    bar = Bar(console=Console(stderr=True), transient=True, redirect_stdout=False)
    tasks: dict[str, TaskID] = {}
    began = monotonic()

    def show(what: str, done: int, total: int | None) -> None:
        if monotonic() - began > QUIET_S:
            bar.start()
            if what not in tasks:
                tasks[what] = bar.add_task(f"{doing} {what}", total=total)
            bar.update(tasks[what], completed=done)

    try:
        yield show
    finally:
        if tasks:
            bar.stop()


@contextmanager
def _lines(doing: str) -> Iterator[Progress]:
    next_at = monotonic() + LINE_EVERY_S

    def show(what: str, done: int, total: int | None) -> None:
        nonlocal next_at
        if monotonic() >= next_at:
            next_at = monotonic() + LINE_EVERY_S
            print(
                f"{doing} {what}: {f'{done / total:.0%}' if total else f'{done:,}'}",
                file=sys.stderr,
            )

    yield show
