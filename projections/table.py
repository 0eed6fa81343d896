"""A table of rows, each the fold of the events that name its key."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from domain.base import Event, Recorded
from projections.database import Connection, Database
from projections.rows import Projection, escape, unescape

type Columns[Row] = Mapping[str, tuple[str, Callable[[Row], object]]]
Key = tuple[str, object]  # a workspace, and a row's escaped key
Changes = list[tuple[Key, Recorded[Event]]]


@dataclass(frozen=True)
class Table[Row](Projection[Row]):
    """`columns` repeat the parts of a row that queries need."""

    keys: Callable[[Recorded[Event]], Iterable[str]]
    evolve: Callable[[Row | None, Recorded[Event]], Row | None]
    columns: Columns[Row] = field(default_factory=dict)
    evolve_reads_row: bool = True
    # A second key, under which this state of a row is kept for good.
    landmark: Callable[[Row], str | None] | None = None

    def definition(self, schema: str) -> str:
        columns = "".join(f"{name} {sql_type}, " for name, (sql_type, _) in self.columns.items())
        return f"""
            CREATE TABLE {schema}.{self.name} (
                workspace text COLLATE "C", key text COLLATE "C", {columns}body text NOT NULL,
                PRIMARY KEY (workspace, key));"""

    def changes(self, events: Sequence[Recorded[Event]]) -> Changes:
        return [
            ((recorded.address.workspace, escape(key)), recorded)
            for recorded in events
            for key in self.keys(recorded)
        ]

    def fold(self, changes: Changes, stored: Iterable[tuple[str, ...]]) -> list[dict[str, object]]:
        """The records to write, from the workspace, key and body of the rows that are there."""
        rows: dict[Key, Row | None] = {(ws, key): self.decode(body) for ws, key, body in stored}
        for key, recorded in changes:
            row = rows[key] = self.evolve(rows.get(key), recorded)
            if self.landmark and row is not None and (landmark := self.landmark(row)):
                rows[recorded.address.workspace, landmark] = row
        return [self._record(*key, row) for key, row in rows.items() if row is not None]

    async def apply(
        self, connection: Connection, schema: str, events: Sequence[Recorded[Event]]
    ) -> None:
        if not (changes := self.changes(events)):
            return
        stored = []
        if self.evolve_reads_row:
            keys = _json(list({key for key, _ in changes}))
            stored = await (
                await connection.execute(self.lookup(schema), {"keys": keys})
            ).fetchall()
        updates = ", ".join(f"{name} = EXCLUDED.{name}" for name in (*self.columns, "body"))
        await connection.execute(
            f"""INSERT INTO {schema}.{self.name}
                SELECT * FROM json_populate_recordset(NULL::{schema}.{self.name}, %s)
                ON CONFLICT (workspace, key) DO UPDATE SET {updates}""",
            [_json(self.fold(changes, stored))],
        )

    def lookup(self, schema: str) -> str:
        """SQL for the rows under `keys`, a JSON array of [workspace, escaped key] pairs."""
        # LIMIT keeps this an index probe for each key, whatever the planner believes of the table.
        return f"""
            SELECT found.* FROM json_array_elements(%(keys)s) AS pair, LATERAL (
                SELECT workspace, key, body FROM {schema}.{self.name}
                WHERE workspace = pair->>0 AND key = pair->>1 LIMIT 1) AS found"""

    def _record(self, workspace: str, key: object, row: Row) -> dict[str, object]:
        columns = {name: escape(value(row)) for name, (_, value) in self.columns.items()}
        return {"workspace": workspace, "key": key, **columns, "body": _json(row)}

    async def get(self, database: Database, workspace: str, key: str = "") -> Row | None:
        where = "WHERE workspace = %(workspace)s AND key = %(key)s"
        return next(iter(await self.select(database, where, workspace=workspace, key=key)), None)

    async def get_all(
        self, database: Database, workspace: str, keys: Iterable[str]
    ) -> dict[str, Row]:
        pairs = _json([(workspace, escape(key)) for key in set(keys)])
        found = await database.fetch(self.lookup(database.schema), {"keys": pairs})
        return {unescape(key): self.decode(body) for _, key, body in found}

    async def get_with_sequence(
        self, database: Database, workspace: str, key: str
    ) -> tuple[Row | None, int]:
        """With the sequence of the log that the answer reflects."""
        [(body, sequence)] = await database.fetch(
            f"""SELECT (SELECT body FROM {database.schema}.{self.name}
                        WHERE workspace = %(workspace)s AND key = %(key)s), sequence
                FROM {database.schema}.positions WHERE stream = 'LOG'""",
            {"workspace": workspace, "key": escape(key)},
        )
        return self.decode(body) if body else None, sequence


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
