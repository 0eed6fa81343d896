"""The rules that span a whole ledger: nothing happens twice, and a refund undoes a real charge."""

from domain.base import CausedEvent
from domain.ledger.events import Charged, Refunded
from services.audit.chains import Chains, LedgerCommit
from services.audit.scratch import Scratch, fingerprint
from services.contracts.audit import Problem
from services.store.commits import MAX_EVENTS

CHARGE, REFUND = "the charge", "a refund of the charge"
ROWS_AT_ONCE = 4000

_FIRST_FAULT = f"""
    SELECT position, workspace, number, kind, id, 'is in the ledger already' FROM deeds AS deed
    WHERE (workspace, kind, id) IN (SELECT workspace, kind, id FROM deeds
                                    GROUP BY kind, workspace, id HAVING count(*) > 1)
    AND position > (SELECT min(position) FROM deeds
                    WHERE (workspace, kind, id) = (deed.workspace, deed.kind, deed.id))
    UNION ALL
    SELECT position, workspace, number, kind, id, 'matches no earlier charge' FROM deeds AS refund
    WHERE kind = '{REFUND}' AND NOT EXISTS (
        SELECT 1 FROM deeds
        WHERE (workspace, kind, id) = (refund.workspace, '{CHARGE}', refund.id)
        AND position < refund.position AND charge = refund.charge)
    ORDER BY position LIMIT 1"""


class References:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._rows: list[tuple[object, ...]] = []
        scratch.execute("CREATE TABLE deeds (workspace, number, position, kind, id, charge)")

    def add(self, place: int, commit: LedgerCommit) -> None:
        for position, entry in enumerate(commit.events, place * MAX_EVENTS):
            where = commit.workspace, commit.number, position
            if isinstance(entry, Charged):
                self._rows.append((*where, CHARGE, entry.id, fingerprint(entry)))
            elif isinstance(entry, CausedEvent):
                self._rows.append((*where, "the event", f"{entry.cause.type} {entry.cause.id}", ""))
                if isinstance(entry, Refunded):
                    self._rows.append((*where, REFUND, entry.charge.id, fingerprint(entry.charge)))
        if len(self._rows) >= ROWS_AT_ONCE:
            self._flush()

    def first_problem(self, chains: Chains) -> Problem | None:
        self._flush()
        self._scratch.execute("CREATE INDEX by_id ON deeds (kind, workspace, id)")
        for position, workspace, number, kind, name, fault in self._scratch.execute(_FIRST_FAULT):
            place, index = divmod(position, MAX_EVENTS)
            return chains.problem(f"{kind} {name!r} {fault}", place, workspace, number, index + 1)
        return None

    def _flush(self) -> None:
        self._scratch.executemany("INSERT INTO deeds VALUES (?, ?, ?, ?, ?, ?)", self._rows)
        self._rows.clear()
