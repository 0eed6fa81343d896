"""Where each kind of aggregate is kept."""

from collections.abc import Callable

from domain import department, employee, space
from domain.base import Address
from domain.conversation import state as conversation
from domain.conversation.events import ConversationEvent
from domain.ledger import state as ledger
from domain.ledger.events import LedgerEvent
from domain.meetings import meeting
from domain.memory import profile
from services.store.broker import digest
from services.store.reader import Aggregate


def _log_subject(kind: str) -> Callable[[Address], str]:
    return lambda address: f"log.{kind}.{address.workspace}.{digest(address.key)}"


LEDGER = Aggregate(
    "LEDGER",
    lambda address: f"ai.ledger.{address.workspace}",
    ledger.Ledger(),
    ledger.evolve,
    LedgerEvent,
    cached=4000,
    snapshot_every=64,
)
CONVERSATION = Aggregate(
    "LOG",
    _log_subject("conversation"),
    conversation.Conversation(),
    conversation.evolve,
    ConversationEvent,
    cached=10_000,
    tail_bytes=24 * 1024,
    all_tails_bytes=24 * 1024 * 1024,
)
EMPLOYEE = Aggregate(
    "LOG",
    _log_subject("employee"),
    employee.Employee(),
    employee.evolve,
    employee.EmployeeEvent,
    cached=4000,
)
SPACE = Aggregate(
    "LOG",
    _log_subject("space"),
    space.SpaceSettings(),
    space.evolve,
    space.SettingsChanged,
    cached=4000,
)
DEPARTMENT = Aggregate(
    "LOG",
    _log_subject("department"),
    department.Department(),
    department.evolve,
    department.DepartmentChanged,
    cached=4000,
)
PROFILE = Aggregate(
    "LOG",
    _log_subject("profile"),
    profile.Profile(),
    profile.evolve,
    profile.ProfileEvent,
    cached=4000,
    snapshot_every=8,
)
MEETING = Aggregate(
    "LOG",
    _log_subject("meeting"),
    meeting.Meeting(),
    meeting.evolve,
    meeting.MeetingEvent,
    cached=1000,
)

EVENTS_BY_STREAM = {
    "LOG": CONVERSATION.events
    | EMPLOYEE.events
    | SPACE.events
    | DEPARTMENT.events
    | PROFILE.events
    | MEETING.events,
    "LEDGER": LEDGER.events,
}
