"""The route that puts names to ids."""

from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

from projections.directory import DEPARTMENTS, EMPLOYEES
from services.api.profiles.scope import in_scope
from services.api.session import Session
from services.contracts.resources import MOST_NAMED, Names
from services.contracts.tokens import OVERSEERS

Users = Annotated[list[str] | None, QueryParameter(name="userId", max_items=MOST_NAMED)]
Departments = Annotated[list[str] | None, QueryParameter(name="departmentId", max_items=MOST_NAMED)]


@get("/api/v1/names")
async def get_names(
    session: Session, user_ids: Users = None, department_ids: Departments = None
) -> Names:
    """Of those in the caller's scope. Whoever sees all charges may name every department."""
    database, caller = await session.store.current_projections(), session.caller
    users = await EMPLOYEES.get_all(database, session.workspace, user_ids or ())
    departments = await DEPARTMENTS.get_all(database, session.workspace, department_ids or ())
    if not caller.has("platform"):
        scope = await in_scope(session, [each.identity.department_id for each in users.values()])
        users = {
            id_: user
            for id_, user in users.items()
            if id_ == caller.user_id or user.identity.department_id in scope
        }
    shown = set(departments) if caller.has(*OVERSEERS) else await in_scope(session, departments)
    names = {
        id_: await session.store.keyring.open(user.identity.name) for id_, user in users.items()
    }
    return Names(
        {id_: name for id_, name in names.items() if name},
        {id_: each.name for id_, each in departments.items() if each.name and id_ in shown},
    )
