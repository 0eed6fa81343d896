"""What every projection has: rows that are stored whole, as JSON in `body`, and read in pages."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec

from domain.base import Event, Recorded
from projections.database import Connection, Database

PAGE_BYTES = 4 * 1024 * 1024  # a page of long texts ends early


class Paging(NamedTuple):
    limit: int
    cursor: int | None


@dataclass(frozen=True)
class Page[Item]:
    items: list[Item]
    next: int | None


def escape(value: object) -> object:
    """PostgreSQL's text cannot hold NUL, and an id can."""
    if isinstance(value, str):
        return value.replace("\\", "\\\\").replace("\0", "\\0")
    return [escape(each) for each in value] if isinstance(value, list) else value


def unescape(text: str) -> str:
    return "\\".join(part.replace("\\0", "\0") for part in text.split("\\\\"))


@dataclass(frozen=True)
class Projection[Row](ABC):
    name: str
    row_type: type[Row]
    indexes: Sequence[str] = field(default=(), kw_only=True)  # that only queries need

    @abstractmethod
    def definition(self, schema: str) -> str: ...

    def index_definitions(self, schema: str) -> list[str]:
        return [
            f"CREATE INDEX {self.name}_{n} ON {schema}.{self.name} {index};"
            for n, index in enumerate(self.indexes)
        ]

    @abstractmethod
    async def apply(
        self, connection: Connection, schema: str, events: Sequence[Recorded[Event]]
    ) -> None: ...

    @cached_property
    def decode(self) -> Callable[[str], Row]:
        return msgspec.json.Decoder(self.row_type).decode

    async def select(self, database: Database, clauses: str, **params: object) -> list[Row]:
        sql = f"SELECT body FROM {database.schema}.{self.name} {clauses}"
        found = await database.fetch(sql, {name: escape(value) for name, value in params.items()})
        return [self.decode(body) for (body,) in found]

    async def page(
        self,
        database: Database,
        workspace: str,
        filters: Mapping[str, object],
        paging: Paging,
        *,
        newest_first: bool = True,
        by: str | None = None,
    ) -> Page[Row]:
        """Rows by their `position` column, or first `by` another.

        A filter such as `"at >=": None` is left out.
        """
        after, direction = ("<", "DESC") if newest_first else (">", "ASC")
        table, columns = f"{database.schema}.{self.name}", [*filter(None, [by]), "position"]
        keys, order = ", ".join(columns), ", ".join(f"{name} {direction}" for name in columns)
        given = {
            test: v for test, v in {"workspace =": workspace, **filters}.items() if v is not None
        }
        tests = [f"{test} (%(p{index})s)" for index, test in enumerate(given)]
        params = {f"p{index}": escape(value) for index, value in enumerate(given.values())}
        if paging.cursor is not None:
            its_keys = f"SELECT {keys} FROM {table} WHERE {tests[0]} AND position = %(cursor)s"
            tests.append(f"({keys}) {after} ({its_keys if by else '%(cursor)s'})")
        found = await database.fetch(
            f"""SELECT position, CASE WHEN sum(octet_length(body)) OVER (ORDER BY {order})
                    - octet_length(body) < {PAGE_BYTES} THEN body END
                FROM (SELECT {keys}, body FROM {table}
                      WHERE {" AND ".join(tests)} AND position IS NOT NULL
                      ORDER BY {order} LIMIT {paging.limit + 1}) AS page
                ORDER BY {order}""",
            params | {"cursor": paging.cursor},
        )
        shown = [row for row in found[: paging.limit] if row[1] is not None]
        cursor = shown[-1][0] if len(found) > len(shown) else None
        return Page([self.decode(body) for _, body in shown], cursor)
