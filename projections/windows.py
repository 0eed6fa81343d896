"""Each workspace's ledger as it stands and as it stood, and the windows that it has closed."""

from datetime import datetime
from functools import reduce
from typing import Any

from domain.base import Event, Recorded, Value
from domain.ledger import state
from domain.ledger.events import WindowClosed, WindowOpened
from domain.ledger.state import Ledger
from domain.ledger.windows import Window
from projections.database import Database
from projections.entries import ENTRIES
from projections.table import Table

LANDMARK_EVERY = 256  # entries, which is the most that a look into the past has to read
_NO_POSITION = 2**62


class LedgerRow(Value, frozen=True):
    entries: int
    position: int
    ledger: Ledger


def _evolve_ledger(row: LedgerRow | None, recorded: Recorded[Any]) -> LedgerRow:
    entries, ledger = (row.entries, row.ledger) if row else (0, Ledger())
    ledger = state.evolve(ledger, recorded.event)
    return LedgerRow(entries + 1, recorded.position, ledger)


def _due_at(row: LedgerRow) -> datetime | None:
    expiries = [hold.call.expires_at for hold in row.ledger.holds.values()]
    return min([*expiries, *(alert.at for alert in row.ledger.unsent_alerts)], default=None)


def _closed_keys(recorded: Recorded[Event]) -> list[str]:
    event = recorded.event
    return [str(event.window.number)] if isinstance(event, WindowClosed) else []


def _evolve_closed(row: WindowClosed | None, recorded: Recorded[Event]) -> WindowClosed | None:
    return recorded.event if isinstance(recorded.event, WindowClosed) else row


LEDGERS = Table(
    "ledgers",
    LedgerRow,
    lambda _: [""],
    _evolve_ledger,
    columns={
        "at": ("timestamptz", lambda row: row.ledger.at),
        "position": ("bigint", lambda row: row.position),
        "due_at": ("timestamptz", _due_at),
    },
    indexes=["(workspace, at, position) WHERE key <> ''", "(due_at) WHERE key = ''"],
    landmark=lambda row: None if row.entries % LANDMARK_EVERY else str(row.entries),
)
CLOSED_WINDOWS = Table(
    "closed_windows",
    WindowClosed,
    _closed_keys,
    _evolve_closed,
    columns={"position": ("bigint", lambda closed: closed.window.number)},
)


def _landmark_before(time: str) -> str:
    return f"""WHERE workspace = %(workspace)s AND key <> '' AND at < %({time})s
        ORDER BY at DESC, position DESC LIMIT 1"""


def first_position(schema: str, time: str) -> str:
    """SQL for the first position that is not before the parameter named `time`.

    A ledger's times never go back, so positions stand in for them, and `at` needs no index.
    """
    landmark = f"(SELECT position FROM {schema}.ledgers {_landmark_before(time)})"
    return f"""coalesce((
        SELECT position FROM {schema}.entries
        WHERE workspace = %(workspace)s AND position > coalesce({landmark}, 0) AND at >= %({time})s
        ORDER BY position LIMIT 1), {_NO_POSITION})"""


async def ledger_before(database: Database, workspace: str, time: datetime) -> Ledger:
    found = await LEDGERS.select(database, _landmark_before("time"), workspace=workspace, time=time)
    position, ledger = (found[0].position, found[0].ledger) if found else (0, Ledger())
    clauses = f"""WHERE workspace = %(workspace)s AND position > %(position)s
        AND position < {first_position(database.schema, "time")} ORDER BY position"""
    rest = await ENTRIES.select(
        database, clauses, workspace=workspace, position=position, time=time
    )
    return reduce(state.evolve, rest, ledger)


async def position_before(database: Database, workspace: str, time: datetime) -> int:
    """Of the last entry before it, or 0."""
    sql = f"""SELECT coalesce(max(position), 0) FROM {database.schema}.entries
        WHERE workspace = %(workspace)s AND position < {first_position(database.schema, "time")}"""
    return int((await database.fetch(sql, {"workspace": workspace, "time": time}))[0][0])


async def first_window(database: Database, workspace: str) -> Window | None:
    """It is opened by the first entry, or just after a subscription."""
    clauses = "WHERE workspace = %(workspace)s ORDER BY position LIMIT 2"
    entries = await ENTRIES.select(database, clauses, workspace=workspace)
    return next((entry.window for entry in entries if isinstance(entry, WindowOpened)), None)


async def overdue_ledgers(database: Database, before: datetime, limit: int) -> list[str]:
    """The workspaces with an expired hold, or an alert that is not out yet."""
    sql = f"""SELECT workspace FROM {database.schema}.ledgers
        WHERE key = '' AND due_at < %(before)s LIMIT %(limit)s"""
    return [name for (name,) in await database.fetch(sql, {"before": before, "limit": limit})]
