"""A projection is a table of rows, each the fold of the events that name its key."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import msgspec

from domain.base import Event, Recorded
from projections.database import Connection, Database

PAGE_BYTES = 4 * 1024 * 1024  # a page of long texts ends early

Row = TypeVar("Row")
Item = TypeVar("Item")
Columns = Mapping[str, tuple[str, Callable[[Row], object]]]


class Paging(NamedTuple):
    limit: int
    cursor: int | None


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    next: int | None


def escape(value: object) -> object:
    """PostgreSQL's text cannot hold NUL, and an id can. Only `body` is ever read back."""
    if isinstance(value, str):
        return value.replace("\\", "\\\\").replace("\0", "\\0")
    return [escape(each) for each in value] if isinstance(value, list) else value


@dataclass(frozen=True)
class Table(Generic[Row]):
    """A row is stored whole, as JSON in `body`. `columns` repeat the parts that queries need."""

    name: str
    row_type: type[Row]
    keys: Callable[[Recorded[Event]], Iterable[str]]
    evolve: Callable[[Row | None, Recorded[Event]], Row | None]
    columns: Columns[Row] = field(default_factory=dict)
    indexes: Sequence[str] = ()
    evolve_reads_row: bool = True

    @cached_property
    def decode(self) -> Callable[[str], Row]:
        return msgspec.json.Decoder(self.row_type).decode

    def definition(self, schema: str) -> str:
        columns = "".join(f"{name} {sql_type}, " for name, (sql_type, _) in self.columns.items())
        table = f"""
            CREATE TABLE {schema}.{self.name} (
                workspace text COLLATE "C", key text COLLATE "C", {columns}body text NOT NULL,
                PRIMARY KEY (workspace, key));"""
        return table + "".join(f"CREATE INDEX ON {schema}.{self.name} {i};" for i in self.indexes)

    async def apply(
        self, connection: Connection, schema: str, events: Sequence[Recorded[Event]]
    ) -> None:
        changes = [
            ((recorded.address.workspace, escape(key)), recorded)
            for recorded in events
            for key in self.keys(recorded)
        ]
        if not changes:
            return
        rows: dict[tuple[str, object], Row | None] = {key: None for key, _ in changes}
        if self.evolve_reads_row:
            found = await connection.execute(self.lookup(schema), {"keys": _json(list(rows))})
            for workspace, key, body in await found.fetchall():
                rows[workspace, key] = self.decode(body)
        for key, recorded in changes:
            rows[key] = self.evolve(rows[key], recorded)

        records = [self._record(*key, row) for key, row in rows.items() if row is not None]
        updates = ", ".join(f"{name} = EXCLUDED.{name}" for name in (*self.columns, "body"))
        await connection.execute(
            f"""INSERT INTO {schema}.{self.name}
                SELECT * FROM json_populate_recordset(NULL::{schema}.{self.name}, %s)
                ON CONFLICT (workspace, key) DO UPDATE SET {updates}""",
            [_json(records)],
        )

    def lookup(self, schema: str) -> str:
        """SQL for the rows under `keys`, a JSON array of [workspace, escaped key] pairs."""
        # LIMIT keeps this an index probe for each key, whatever the planner believes of the table.
        return f"""
            SELECT found.* FROM json_array_elements(%(keys)s) AS pair, LATERAL (
                SELECT workspace, key, body FROM {schema}.{self.name}
                WHERE workspace = pair->>0 AND key = pair->>1 LIMIT 1) AS found"""

    def _record(self, workspace: str, key: object, row: Row) -> dict[str, object]:
        record = {name: escape(value(row)) for name, (_, value) in self.columns.items()}
        return record | {"workspace": workspace, "key": key, "body": _json(row)}

    async def select(self, database: Database, clauses: str, **params: object) -> list[Row]:
        sql = f"SELECT body FROM {database.schema}.{self.name} {clauses}"
        found = await database.fetch(sql, {name: escape(value) for name, value in params.items()})
        return [self.decode(body) for (body,) in found]

    async def get(self, database: Database, workspace: str, key: str = "") -> Row | None:
        where = "WHERE workspace = %(workspace)s AND key = %(key)s"
        return next(iter(await self.select(database, where, workspace=workspace, key=key)), None)

    async def page(
        self,
        database: Database,
        workspace: str,
        filters: Mapping[str, object],
        paging: Paging,
        *,
        newest_first: bool = True,
    ) -> Page[Row]:
        """Rows by their `position` column. A filter such as `"at >=": None` is left out."""
        after, direction = ("<", "DESC") if newest_first else (">", "ASC")
        tests = {"workspace =": workspace, f"position {after}": paging.cursor, **filters}
        given = {test: value for test, value in tests.items() if value is not None}
        where = " AND ".join(f"{test} %(p{index})s" for index, test in enumerate(given))
        params = {f"p{index}": escape(value) for index, value in enumerate(given.values())}
        found = await database.fetch(
            f"""SELECT position, CASE WHEN
                    sum(octet_length(body)) OVER (ORDER BY position {direction})
                    - octet_length(body) < {PAGE_BYTES} THEN body END
                FROM (SELECT position, body FROM {database.schema}.{self.name}
                      WHERE {where} AND position IS NOT NULL
                      ORDER BY position {direction} LIMIT {paging.limit + 1}) AS page
                ORDER BY position {direction}""",
            params,
        )
        shown = [row for row in found[: paging.limit] if row[1] is not None]
        cursor = shown[-1][0] if len(found) > len(shown) else None
        return Page([self.decode(body) for _, body in shown], cursor)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
