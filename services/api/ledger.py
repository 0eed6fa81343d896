"""The route of the chain itself, whose commits come from the stream and from no projection."""

from collections.abc import AsyncIterator
from datetime import timedelta

import msgspec
from litestar import get

from domain.base import Address
from domain.errors import Refusal
from projections.rows import PAGE_BYTES
from projections.windows import position_before
from services.api.session import At, Cursor, Limit, Order, Session, time_of
from services.contracts.resources import LedgerCommit, LedgerPage
from services.contracts.tokens import LEDGER_READERS
from services.store.aggregates import LEDGER
from services.store.broker import Broker, StoredMessage
from services.store.commits import hash_of, previous_of, sequence_of


@get("/api/v1/ledger")
async def get_ledger(
    session: Session,
    order: Order = "oldest",
    at: At = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> LedgerPage:
    """Its commits. With `at`, the chain and its head are as they were then."""
    session.require(*LEDGER_READERS)
    if not (head := await _head(session, at)):
        return LedgerPage([], None, None)
    walk = _back if order == "newest" else _forward
    commits: list[LedgerCommit] = []
    size, has_more = 0, False
    async for message in walk(session.store.broker, head, int(cursor or 0)):
        if has_more := len(commits) == limit or size >= PAGE_BYTES:
            break
        data, size = message.data, size + 2 * len(message.data)
        place = {"sequence": message.seq, "hash": hash_of(data), "raw": data.decode()}
        commits.append(msgspec.convert(msgspec.json.decode(data) | place, LedgerCommit))
    return LedgerPage(commits, str(commits[-1].sequence) if has_more else None, hash_of(head.data))


async def _head(session: Session, at: str | None) -> StoredMessage | None:
    store, workspace = session.store, session.workspace
    if not (time := time_of("at", at)):
        return await store.broker.last(LEDGER.stream, LEDGER.subject(Address(workspace)))
    database = await store.current_projections()
    position = await position_before(database, workspace, time + timedelta.resolution)
    return await store.broker.get(LEDGER.stream, sequence_of(position)) if position else None


async def _forward(broker: Broker, head: StoredMessage, after: int) -> AsyncIterator[StoredMessage]:
    while after < head.seq:
        yield (message := await broker.next(LEDGER.stream, head.subject, after) or head)
        after = message.seq


async def _back(broker: Broker, head: StoredMessage, before: int) -> AsyncIterator[StoredMessage]:
    message = head
    if 0 < before <= head.seq:
        message = await _commit(broker, head, before)
    else:
        yield head
    while previous := previous_of(message):
        yield (message := await _commit(broker, head, previous))


async def _commit(broker: Broker, head: StoredMessage, sequence: int) -> StoredMessage:
    message = await broker.get(LEDGER.stream, sequence)
    if message is None or message.subject != head.subject:  # a cursor may name anyone's
        raise Refusal("not_found", f"This ledger has no commit at sequence {sequence}.")
    return message
