"""Reconciles the projections with the streams: every row is folded again, and compared."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from psycopg.errors import DataError, InsufficientPrivilege, ProgrammingError

from domain.base import Event, Recorded
from domain.errors import SetupError
from projections import entries, usage_totals
from projections.database import Connection, Database
from projections.rows import Projection, unescape
from projections.schema import TABLES_BY_STREAM
from projections.table import Table
from services.audit.report import MOST_PROBLEMS, Broken, Progress
from services.audit.scratch import Scratch, fingerprint
from services.contracts.audit import Problem
from services.store.commits import position_after

ROWS_AT_ONCE = 200
MEND = "`letopis rebuild` mends it"

_DIFFERENT = f"""
    SELECT name, workspace, key, iif(found.print IS NULL, 'is missing', 'has been altered')
    FROM folded LEFT JOIN found USING (name, workspace, key) WHERE found.print IS NOT folded.print
    UNION ALL
    SELECT name, workspace, key, 'comes from no event'
    FROM found LEFT JOIN folded USING (name, workspace, key) WHERE folded.print IS NULL
    LIMIT {MOST_PROBLEMS}"""
_STORED = """
    SELECT workspace, key, body FROM folded WHERE name = ? AND workspace = ? AND key = ?"""


class Rows:
    def __init__(self, scratch: Scratch, streams: Sequence[str]) -> None:
        """Leaves out a table that draws on any stream but these."""
        self.positions: dict[str, int] = {}
        self._scratch = scratch
        self._problems: list[Problem] = []
        others = {t.name for s, ts in TABLES_BY_STREAM.items() if s not in streams for t in ts}
        others.add(usage_totals.USAGE.name)
        self._tables = {
            stream: [table for table in TABLES_BY_STREAM[stream] if table.name not in others]
            for stream in streams
        }
        scratch.executescript("""
            CREATE TABLE found (name, workspace, key, print);
            CREATE TABLE folded (
                name, workspace, key, print, body, PRIMARY KEY (name, workspace, key));""")

    async def copy(self, database: Database, workspace: str | None, progress: Progress) -> None:
        """Notes every row as of one moment, and lets go before the streams are read."""
        async with database.snapshot() as connection:
            try:
                await self._copy(connection, database.schema, workspace, progress)
            except InsufficientPrivilege:
                raise SetupError("The user in DATABASE_URL may not read them.") from None
            except (ProgrammingError, DataError) as error:
                reason = str(error).splitlines()[0]
                cause = f"the tables are not as Letopis made them ({reason}); {MEND}"
                raise Broken(Problem("projections", cause)) from None

    async def _copy(
        self, connection: Connection, schema: str, workspace: str | None, progress: Progress
    ) -> None:
        tables = sorted({table.name for each in self._tables.values() for table in each})
        where, params = "workspace = %s" if workspace else "true", [workspace] if workspace else []
        # Before the first read, so that no rebuild swaps a table from under it.
        names = ", ".join(f"{schema}.{name}" for name in ("positions", "usage", *tables))
        await connection.execute(f"LOCK {names} IN ACCESS SHARE MODE")
        cursor = await connection.execute(f"SELECT stream, sequence FROM {schema}.positions")
        positions: dict[str, int] = dict(await cursor.fetchall())
        done = 0
        self.positions = {stream: positions.get(stream, 0) for stream in self._tables}
        for name in tables:
            async with connection.cursor("audit") as rows:
                await rows.execute(f"SELECT * FROM {schema}.{name} WHERE {where}", params)
                while batch := await rows.fetchmany(ROWS_AT_ONCE):
                    prints = [(name, *row[:2], fingerprint(row)) for row in batch]
                    self._scratch.executemany("INSERT INTO found VALUES (?, ?, ?, ?)", prints)
                    progress("PostgreSQL", done := done + len(batch), None)
        self._problems = await _wrong_totals(connection, schema, where, params)

    def add(self, stream: str, events: Sequence[Recorded[Event]]) -> None:
        end = position_after(self.positions[stream])
        events = [recorded for recorded in events if recorded.position < end]
        for table in self._tables[stream]:
            # Only a row that may be folded further needs its body kept.
            is_read = isinstance(table, Table) and table.evolve_reads_row
            rows = [
                (table.name, *row[:2], fingerprint(row), row[-1] if is_read else None)
                for row in self._folded(table, events)
            ]
            self._scratch.executemany("INSERT OR REPLACE INTO folded VALUES (?, ?, ?, ?, ?)", rows)

    def _folded(
        self, table: Projection[Any], events: Sequence[Recorded[Event]]
    ) -> Iterable[tuple[object, ...]]:
        if not isinstance(table, Table):
            return map(entries.record_of, events)
        changes = table.changes(events)
        keys = {key for key, _ in changes} if table.evolve_reads_row else ()
        stored = [row for key in keys for row in self._scratch.execute(_STORED, (table.name, *key))]
        return [tuple(record.values()) for record in table.fold(changes, stored)]

    def problems(self) -> Iterator[Problem]:
        self._scratch.execute("CREATE INDEX found_by_key ON found (name, workspace, key)")
        for name, workspace, key, fault in self._scratch.execute(_DIFFERENT):
            shown = msgspec.json.encode(unescape(key) if isinstance(key, str) else key).decode()
            yield Problem("projections", f"the row {shown} of `{name}` {fault}; {MEND}", workspace)
        yield from self._problems


async def _wrong_totals(
    connection: Connection, schema: str, where: str, params: list[str]
) -> list[Problem]:
    """These are the sums of the entries' rows, which are checked one by one."""
    stored, rows = (f"SELECT * FROM {schema}.{name} WHERE {where}" for name in ("usage", "entries"))
    cursor = await connection.execute(
        f"""WITH stored AS ({stored}), summed AS ({usage_totals.totals(rows)})
            SELECT DISTINCT workspace, dimension, value FROM (
                (TABLE stored EXCEPT ALL TABLE summed)
                UNION ALL (TABLE summed EXCEPT ALL TABLE stored)
            ) AS wrong ORDER BY 1, 2, 3 LIMIT {MOST_PROBLEMS}""",
        params * 2,
    )
    fault = f"in `usage` are not the sums of `entries`; {MEND}"
    return [
        Problem("projections", f"the totals for the {dimension} {value!r} {fault}", workspace)
        for workspace, dimension, value in await cursor.fetchall()
    ]
