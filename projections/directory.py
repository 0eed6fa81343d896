"""The settings of spaces, and employees with their preferences."""

from domain import employee
from domain.base import Event, Recorded
from domain.employee import Employee, EmployeeEvent
from domain.space import SettingsChanged, SpaceSettings
from projections.table import Table


def _evolve_space(row: SpaceSettings | None, recorded: Recorded[Event]) -> SpaceSettings | None:
    return recorded.event.settings if isinstance(recorded.event, SettingsChanged) else row


def _evolve_employee(row: Employee | None, recorded: Recorded[Event]) -> Employee | None:
    event = recorded.event
    return employee.evolve(row or Employee(), event) if isinstance(event, EmployeeEvent) else row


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
)
