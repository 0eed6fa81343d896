"""The settings of spaces, employees with their preferences, and the tree of departments."""

from datetime import datetime

from domain import employee
from domain.base import Address, Event, Recorded
from domain.department import Department, DepartmentChanged
from domain.employee import Employee, EmployeeErased, EmployeeEvent
from domain.space import SettingsChanged, SpaceSettings
from projections.database import Database
from projections.rows import escape, unescape
from projections.table import Table


def _evolve_space(row: SpaceSettings | None, recorded: Recorded[Event]) -> SpaceSettings | None:
    return recorded.event.settings if isinstance(recorded.event, SettingsChanged) else row


def _evolve_employee(row: Employee | None, recorded: Recorded[Event]) -> Employee | None:
    event = recorded.event
    return employee.evolve(row or Employee(), event) if isinstance(event, EmployeeEvent) else row


def _evolve_department(row: Department | None, recorded: Recorded[Event]) -> Department | None:
    return recorded.event.department if isinstance(recorded.event, DepartmentChanged) else row


def _erased_keys(recorded: Recorded[Event]) -> list[str]:
    event = recorded.event
    return [str(event.key_id)] if isinstance(event, EmployeeErased) and event.key_id else []


def _evolve_erasure(row: EmployeeErased | None, recorded: Recorded[Event]) -> EmployeeErased | None:
    return recorded.event if isinstance(recorded.event, EmployeeErased) else row


SPACES = Table(
    "spaces",
    SpaceSettings,
    lambda recorded: [recorded.address.key] if isinstance(recorded.event, SettingsChanged) else [],
    _evolve_space,
)
EMPLOYEES = Table(
    "employees",
    Employee,
    lambda recorded: [recorded.address.key] if isinstance(recorded.event, EmployeeEvent) else [],
    _evolve_employee,
    columns={"erased_at": ("timestamptz", lambda row: row.erasure.at if row.erasure else None)},
)
ERASURES = Table("erasures", EmployeeErased, _erased_keys, _evolve_erasure, evolve_reads_row=False)
DEPARTMENTS = Table(
    "departments",
    Department,
    lambda recorded: (
        [recorded.address.key] if isinstance(recorded.event, DepartmentChanged) else []
    ),
    _evolve_department,
    columns={"parent_id": ('text COLLATE "C"', lambda row: row.parent_id)},
    indexes=["(workspace, parent_id)"],
    evolve_reads_row=False,
)


async def erased_users(database: Database) -> list[tuple[Address, datetime]]:
    """With the time of each one's last erasure."""
    sql = f"""SELECT workspace, key, erased_at FROM {database.schema}.employees
        WHERE erased_at IS NOT NULL ORDER BY erased_at"""
    return [(Address(ws, unescape(key)), at) for ws, key, at in await database.fetch(sql, {})]


def departments_under(schema: str) -> str:
    """SQL for the department named `first`, and all below it."""
    return _reached(schema, "parent_id", "key")


async def is_within(database: Database, workspace: str, lower: str | None, top: str | None) -> bool:
    if lower is None or top is None:
        return False
    above = _reached(database.schema, "key", "parent_id")
    params = {"workspace": workspace, "first": escape(lower)}
    return lower == top or (escape(top),) in await database.fetch(above, params)


def _reached(schema: str, by: str, to: str) -> str:
    return f"""WITH RECURSIVE reached (id) AS (
            SELECT %(first)s::text COLLATE "C"
            UNION SELECT {to} FROM {schema}.departments JOIN reached ON {by} = id
            WHERE workspace = %(workspace)s AND {to} IS NOT NULL)
        TABLE reached"""
