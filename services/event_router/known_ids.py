"""Which ids are taken: what the projection holds, and what it has not reached yet."""

from collections.abc import Collection
from typing import Any, NamedTuple

from domain.claims import Claim, claim_of, keys_of
from projections.claims import ClaimFinder, Key
from services.store.heads import Head
from services.store.reader import Reader

# Past this many, the reader waits for the projections instead of remembering more.
MAX_UNPROJECTED = 20_000


class _Place(NamedTuple):
    stream: str
    sequence: int


class KnownIds:
    """Serves one lease of one partition.

    Whatever was written before the lease is in the projection, for nothing is looked up until it
    has reached `floor`. Whatever came later is learned from the aggregates, as they are written.
    """

    def __init__(self, finder: ClaimFinder, floor: dict[str, int]) -> None:
        self._finder, self._database = finder, finder.database
        self._floor = floor
        self._projected: dict[Key, Claim | None] = {}
        self._learned: dict[Key, tuple[_Place, Claim]] = {}
        self._read_to: dict[str, _Place] = {}

    async def begin_batch(self, keys: Collection[Key]) -> None:
        """Looks up the keys in one query. No event of an earlier batch may be in hand."""
        if len(self._learned) > MAX_UNPROJECTED:
            await self._database.reach(dict(sorted(self._read_to.values())))
        self._projected = {}
        floor = await self._look_up(keys)
        if floor != self._floor:
            self._floor = floor
            self._learned = {k: v for k, v in self._learned.items() if self._is_ahead(v[0])}
            self._read_to = {k: v for k, v in self._read_to.items() if self._is_ahead(v)}

    async def find(self, workspace: str, key: str) -> Claim | None:
        if learned := self._learned.get((workspace, key)):
            return learned[1]
        if (workspace, key) not in self._projected:
            await self._look_up([(workspace, key)])
        return self._projected[workspace, key]

    async def learn(self, reader: Reader[Any, Any], head: Head[Any]) -> None:
        stream = reader.aggregate.stream
        if head.sequence <= self._floor[stream]:
            return
        subject = reader.aggregate.subject(head.address)
        read_to = self._read_to.get(subject, _Place(stream, self._floor[stream]))
        async for commit in reader.commits_after(head, read_to.sequence):
            place = self._read_to[subject] = _Place(stream, commit.sequence)
            for recorded in commit.events:
                if claim := claim_of(recorded):
                    for key in keys_of(recorded):
                        self._learned[head.address.workspace, key] = place, claim

    def _is_ahead(self, place: _Place) -> bool:
        return place.sequence > self._floor[place.stream]

    async def _look_up(self, keys: Collection[Key]) -> dict[str, int]:
        while True:
            claims, positions = await self._finder.find(keys)
            if all(positions[stream] >= floor for stream, floor in self._floor.items()):
                self._projected |= {key: claims.get(key) for key in keys}
                return positions
            await self._database.reach(self._floor)
