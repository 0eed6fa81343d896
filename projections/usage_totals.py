"""The sums of the entries' charges and refunds for each hour and day, kept by PostgreSQL itself."""

from collections.abc import Sequence
from datetime import timedelta

from domain.base import Event, Recorded
from projections.database import Connection
from projections.entries import COLUMN_OF, MEASURES
from projections.rows import Projection

SPANS = DAY, HOUR = timedelta(days=1), timedelta(hours=1)
SUMS = ", ".join(f"sum({name}) AS {name}" for name in MEASURES)

_KEY = "workspace, dimension, hours, at, value"


def totals(entries: str) -> str:
    """SQL for the rows that some entries add up to. An empty `value` stands for null."""
    dimensions = ", ".join(f"('{name}', {column})" for name, column in COLUMN_OF.items())
    return f"""
        SELECT workspace, dimension, hours,
            date_bin(hours * interval '1 hour', hour, 'epoch') AS at, value, {SUMS}
        FROM (
            SELECT workspace, dimension, date_bin('1 hour', at, 'epoch') AS hour,
                coalesce(value, '') AS value, {SUMS}
            FROM ({entries}) AS entries, LATERAL (VALUES {dimensions}) AS of (dimension, value)
            WHERE charges IS NOT NULL GROUP BY 1, 2, 3, 4
        ) AS hourly, unnest(ARRAY{[span // HOUR for span in SPANS]}) AS hours
        GROUP BY 1, 2, 3, 4, 5"""


class Totals(Projection[None]):
    """It comes after the entries, whose new rows it reads."""

    def definition(self, schema: str) -> str:
        # With room in its page, a day's row is updated in place, and stays beside the day's others.
        return f"""
            CREATE TABLE {schema}.{self.name} (
                workspace text COLLATE "C", dimension text COLLATE "C", hours integer,
                at timestamptz, value text COLLATE "C",
                {", ".join(f"{name} numeric" for name in MEASURES)},
                PRIMARY KEY ({_KEY})) WITH (fillfactor = 50);"""

    async def apply(
        self, connection: Connection, schema: str, events: Sequence[Recorded[Event]]
    ) -> None:
        sums = ", ".join(f"{name} = {self.name}.{name} + EXCLUDED.{name}" for name in MEASURES)
        # OFFSET keeps this an index probe for each workspace, even before the table has statistics.
        new = totals(f"""
            SELECT new.* FROM unnest(%s::text[]) AS name, LATERAL (
                SELECT * FROM {schema}.entries WHERE workspace = name AND position >= %s OFFSET 0
            ) AS new""")
        await connection.execute(
            f"INSERT INTO {schema}.{self.name} {new} ON CONFLICT ({_KEY}) DO UPDATE SET {sums}",
            [list({recorded.address.workspace for recorded in events}), events[0].position],
        )


USAGE = Totals("usage", type(None))
