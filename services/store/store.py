"""The stored things, gathered for the roles to use."""

import asyncio
from collections.abc import Iterable
from time import monotonic

from domain.base import Address
from projections.database import Database
from services.store.aggregates import CONVERSATION, DEPARTMENT, EMPLOYEE, LEDGER, MEETING, SPACE
from services.store.broker import Broker
from services.store.feed import last_sequences
from services.store.files import Files
from services.store.jobs import Jobs
from services.store.keyring import Keyring
from services.store.memories import Profiles
from services.store.objects import Objects
from services.store.repository import Repository

# How old another replica's idea of a speaker's name may be.
NAME_MAX_AGE_S = 5


class Store:
    def __init__(self, broker: Broker, keyring: Keyring, database: Database) -> None:
        self.broker = broker
        self.keyring = keyring
        self.database = database
        self.files = Files(broker, keyring)
        self.audio = Objects(broker, keyring, "audio")
        self.jobs = Jobs(broker)
        self.ledgers = Repository(broker, LEDGER)
        self.conversations = Repository(broker, CONVERSATION)
        self.employees = Repository(broker, EMPLOYEE)
        self.spaces = Repository(broker, SPACE)
        self.departments = Repository(broker, DEPARTMENT)
        self.meetings = Repository(broker, MEETING)
        self.profiles = Profiles(broker)

    async def current_projections(self) -> Database:
        """The database, once it shows everything that was written before this call."""
        await self.database.reach(await last_sequences(self.broker))
        return self.database

    async def names(
        self, workspace: str, user_ids: Iterable[str], max_age_s: float = NAME_MAX_AGE_S
    ) -> dict[str, str]:
        """A user without a name goes by their id."""
        moment = monotonic() - max_age_s

        async def named(user_id: str) -> tuple[str, str]:
            employee = await self.employees.since(Address(workspace, user_id), moment)
            return user_id, await self.keyring.open(employee.state.identity.name) or user_id

        return dict(await asyncio.gather(*map(named, set(user_ids))))
