"""Where each imported document lies in the log. Its text may be large, and stays there."""

from domain.base import Event, Recorded, Value
from domain.conversation.steps import DocumentCreated
from projections.table import Table


class DocumentRow(Value, frozen=True):
    request_id: str
    position: int


def _keys(recorded: Recorded[Event]) -> list[str]:
    return [recorded.event.document_id] if isinstance(recorded.event, DocumentCreated) else []


def _evolve(row: DocumentRow | None, recorded: Recorded[Event]) -> DocumentRow | None:
    if isinstance(event := recorded.event, DocumentCreated):
        return DocumentRow(event.request_id, recorded.position)
    return row


DOCUMENTS = Table("documents", DocumentRow, _keys, _evolve, evolve_reads_row=False)
