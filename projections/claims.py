"""The ids that each workspace's events have taken."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from domain.claims import Claim, claim_of, keys_of
from domain.errors import Unavailable
from projections.database import Database
from projections.rows import escape
from projections.table import Table

CLAIMS = Table(
    "claims", Claim, keys_of, lambda _, recorded: claim_of(recorded), evolve_reads_row=False
)


Key = tuple[str, str]  # a workspace, and a claim's key
Found = tuple[dict[Key, Claim], dict[str, int]]  # and the positions at that very moment


@dataclass
class _Query:
    keys: set[Key] = field(default_factory=set)
    outcome: Found | Unavailable | None = None


class ClaimFinder:
    """Those who ask while a query is running share the next one."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._next = _Query()
        self._turn = asyncio.Lock()

    async def find(self, keys: Iterable[Key]) -> Found:
        (query := self._next).keys.update(keys)
        async with self._turn:
            if query is self._next:
                self._next = _Query()
            try:
                query.outcome = query.outcome or await _find_claims(self.database, query.keys)
            except Unavailable as error:  # or each would wait for its own timeout, in turn
                query.outcome = error
        if isinstance(query.outcome, Unavailable):
            raise query.outcome
        return query.outcome


async def _find_claims(database: Database, keys: Iterable[Key]) -> Found:
    asked = {(workspace, escape(key)): (workspace, key) for workspace, key in keys}
    rows = await database.fetch(
        f"""{CLAIMS.lookup(database.schema)}
            UNION ALL SELECT NULL, stream, sequence::text FROM {database.schema}.positions""",
        {"keys": msgspec.json.encode(list(asked)).decode()},
    )
    claims = {asked[ws, key]: CLAIMS.decode(body) for ws, key, body in rows if ws is not None}
    return claims, {stream: int(sequence) for ws, stream, sequence in rows if ws is None}
