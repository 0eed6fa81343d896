"""Logs, and the restarting of loops that fail. No log line may hold personal text."""

import asyncio
import logging
import random
import sys
import traceback
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import NoReturn

import structlog

from domain.errors import Unavailable
from domain.retries import backoff_s

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()

# Adds its fields to every line that the current task logs from here on.
name_in_logs = structlog.contextvars.bind_contextvars

TROUBLE_LASTS_S = 4
_troubles: dict[str, float] = {}  # when each loop last failed for a second time in a row


def configure_logging(level: str) -> None:
    for_people = structlog.dev.ConsoleRenderer()
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            for_people if sys.stderr.isatty() else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        cache_logger_on_first_use=True,
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    logging.getLogger("psycopg").setLevel(logging.ERROR)


def report(what: str, error: BaseException) -> None:
    """Of an unexpected error only the type and the place are logged: its message may quote text."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, Unavailable):
        log.warning(what, reason=str(error))
        return
    frames = [f"{f.filename}:{f.lineno}" for f in traceback.extract_tb(error.__traceback__)]
    log.error(what, error=type(error).__name__, frames=frames)


async def pause_after(failures: int, first_s: float = 0.1, longest_s: float = 2) -> None:
    await asyncio.sleep(backoff_s(failures, random.random(), first_s, longest_s))


async def keep_running(name: str, run: Callable[[], Awaitable[object]]) -> NoReturn:
    failures = 0
    while True:
        started = monotonic()
        try:
            await run()
        except Exception as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from error  # it failed while cleaning up
            report(f"{name} failed, and starts again", error)
            failures = 1 if monotonic() - started > 10 else failures + 1
            if failures > 1:
                _troubles[name] = monotonic()
            await pause_after(failures)


def failing_loops() -> list[str]:
    return [name for name, at in _troubles.items() if monotonic() - at < TROUBLE_LASTS_S]
