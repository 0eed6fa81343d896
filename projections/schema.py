"""Which tables there are, and the PostgreSQL schema that holds them."""

import asyncio
import hashlib
from contextlib import suppress
from typing import Any

import msgspec
from psycopg.errors import DuplicateSchema, InsufficientPrivilege, UniqueViolation

from domain.errors import SetupError
from projections.backlogs import BACKLOGS
from projections.chats import CHATS
from projections.claims import CLAIMS
from projections.database import Database, Pool
from projections.directory import DEPARTMENTS, EMPLOYEES, ERASURES, SPACES
from projections.documents import DOCUMENTS
from projections.entries import ENTRIES
from projections.meetings import MEETINGS, SEGMENTS
from projections.messages import MESSAGES
from projections.profiles import PROFILES, REVISIONS
from projections.requests import REQUESTS
from projections.rows import Projection
from projections.summaries import SUMMARIES
from projections.usage_totals import USAGE
from projections.windows import CLOSED_WINDOWS, LEDGERS

# Raise this when a fold changes. A change of columns or of a row's type is noticed by itself.
FOLDS_VERSION = 1

TABLES_BY_STREAM: dict[str, list[Projection[Any]]] = {
    "LOG": [
        CLAIMS,
        MESSAGES,
        CHATS,
        REQUESTS,
        SUMMARIES,
        SPACES,
        EMPLOYEES,
        ERASURES,
        DEPARTMENTS,
        PROFILES,
        REVISIONS,
        BACKLOGS,
        MEETINGS,
        SEGMENTS,
        DOCUMENTS,
    ],
    "LEDGER": [CLAIMS, LEDGERS, CLOSED_WINDOWS, ENTRIES, USAGE],
}
_TABLES = {table.name: table for tables in TABLES_BY_STREAM.values() for table in tables}.values()


def schema_name(installation_id: str) -> str:
    """Other streams, or another shape of tables, get a schema of their own, built from nothing."""
    return f"letopis_{installation_id}_{_shape()}"


async def find_schemas(pool: Pool) -> list[str]:
    """For a reader without the master key, under which the installation's id is sealed."""
    sql = "SELECT nspname FROM pg_namespace WHERE nspname ~ %(name)s ORDER BY 1"
    found = await Database(pool, "").fetch(sql, {"name": f"^{schema_name('[0-9a-f]+')}$"})
    return [name for (name,) in found]


def _shape() -> str:
    row_types = msgspec.json.schema_components([table.row_type for table in _TABLES])
    shape = msgspec.json.encode([FOLDS_VERSION, _definition(""), _indexes(""), row_types])
    return hashlib.sha256(shape).hexdigest()[:8]


def _definition(schema: str) -> str:
    starts = ", ".join(f"('{stream}', 0)" for stream in TABLES_BY_STREAM)
    return f"""
        CREATE SCHEMA {schema};
        CREATE TABLE {schema}.positions (stream text PRIMARY KEY, sequence bigint NOT NULL);
        INSERT INTO {schema}.positions VALUES {starts};
    """ + "".join(table.definition(schema) for table in _TABLES)


def _indexes(schema: str) -> list[str]:
    return [index for table in _TABLES for index in table.index_definitions(schema)]


async def create_if_missing(database: Database, *, is_indexed: bool = True) -> None:
    """Without its indexes it is quick to fill, and is then to be given to `complete`."""
    exists = "SELECT FROM pg_namespace WHERE nspname = %(schema)s"
    if await database.fetch(exists, {"schema": database.schema}):
        return
    indexes = _indexes(database.schema) if is_indexed else []
    try:
        with suppress(DuplicateSchema, UniqueViolation):  # another replica was quicker
            async with database.transaction(idle_limit_s=5) as connection:
                await connection.execute(_definition(database.schema) + "".join(indexes))
    except InsufficientPrivilege:
        raise SetupError("The user in DATABASE_URL needs CREATE on that database.") from None


async def complete(database: Database) -> None:
    """Also gives the planner its statistics now, not whenever autovacuum comes by."""
    two_at_once = asyncio.Semaphore(2)

    async def execute(statement: str) -> None:
        async with two_at_once, database.connection() as connection:
            await connection.execute(statement)

    await asyncio.gather(*map(execute, _indexes(database.schema)))
    await asyncio.gather(*(execute(f"ANALYZE {database.schema}.{t.name}") for t in _TABLES))
