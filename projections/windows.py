"""Each workspace's ledger as it stands, and the windows that it has closed."""

from domain.base import Event, Recorded
from domain.ledger import state
from domain.ledger.events import LedgerEvent, WindowClosed
from domain.ledger.state import Ledger
from projections.table import Table


def _evolve_ledger(ledger: Ledger | None, recorded: Recorded[Event]) -> Ledger | None:
    event = recorded.event
    return state.evolve(ledger or Ledger(), event) if isinstance(event, LedgerEvent) else ledger


def _closed_keys(recorded: Recorded[Event]) -> list[str]:
    event = recorded.event
    return [str(event.window.number)] if isinstance(event, WindowClosed) else []


def _evolve_closed(row: WindowClosed | None, recorded: Recorded[Event]) -> WindowClosed | None:
    return recorded.event if isinstance(recorded.event, WindowClosed) else row


LEDGERS = Table("ledgers", Ledger, lambda _: [""], _evolve_ledger)
CLOSED_WINDOWS = Table(
    "closed_windows",
    WindowClosed,
    _closed_keys,
    _evolve_closed,
    columns={"position": ("bigint", lambda closed: closed.window.number)},
)
