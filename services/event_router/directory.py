"""Applies the events that describe employees, departments and spaces."""

from datetime import UTC, datetime

from msgspec.structs import replace

from domain import department, space
from domain.department import Department, DepartmentChanged
from domain.employee import Employee, EmployeeEvent, IdentityChanged, PreferencesChanged
from domain.space import SettingsChanged, SpaceSettings
from services.contracts import inbound
from services.event_router.intake import Intake
from services.store.heads import Head


async def change_employee(
    intake: Intake, event: inbound.UserUpdated | inbound.PreferenceChanged
) -> None:
    key = await intake.store.keyring.key_of(intake.workspace, event.user_id)
    cause = intake.cause(event, key)

    def sealed(field: str) -> dict[str, object]:
        return {name: key.seal(text) if text else None for name, text in event.given(field).items()}

    def decide(employee: Employee) -> list[EmployeeEvent]:
        now = datetime.now(UTC)
        if isinstance(event, inbound.UserUpdated):
            changes = event.given("department_id") | sealed("name")
            return [IdentityChanged(now, cause, replace(employee.identity, **changes))]
        changes = event.given("language", "memory_enabled") | sealed("personal_context")
        return [PreferencesChanged(now, cause, replace(employee.preferences, **changes))]

    await intake.change(intake.store.employees, event.user_id, cause, decide)


async def change_settings(intake: Intake, event: inbound.SettingsChanged) -> None:
    cause, changes = intake.cause(event), event.given(*SpaceSettings.__struct_fields__)
    asr = intake.lease.config.asr

    def decide(settings: SpaceSettings) -> list[SettingsChanged]:
        changed = space.changed(
            settings, changes, intake.lease.levels, asr.levels() if asr else None
        )
        return [SettingsChanged(datetime.now(UTC), cause, changed)]

    await intake.change(intake.store.spaces, event.space_id or "", cause, decide)


async def change_department(intake: Intake, event: inbound.DepartmentUpdated) -> None:
    departments, cause = intake.store.departments, intake.cause(event)

    async def decide(head: Head[Department]) -> list[DepartmentChanged]:
        changed = replace(head.state, **event.given("name", "parent_id"))
        ancestors: list[str] = []
        above = changed.parent_id if changed.parent_id != head.state.parent_id else None
        while above:
            ancestors.append(above)
            department.check_ancestors(event.department_id, ancestors)
            above = (await intake.read(departments, above)).state.parent_id
        return [DepartmentChanged(datetime.now(UTC), cause, changed)]

    await intake.write_once(departments, event.department_id, cause, decide)
