"""A meeting's start and finish. Its audio is the requests of a conversation of its own."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from domain.base import Address, CausedEvent, Event, Value
from domain.errors import Refusal

MAX_PARTICIPANTS = 10_000
QUIET = timedelta(seconds=3)
# Late speech outdates a summary. Each further one waits longer, so a trickle cannot buy many.
QUIET_GROWTH, MAX_GROWTHS = 4, 8

_PREFIX = "meeting/"


class Details(Value, frozen=True):
    space_id: str | None = None
    language: str | None = None
    participants: tuple[str, ...] = ()
    is_summarised: bool | None = None  # by default, as its space has it


class MeetingStarted(CausedEvent, frozen=True, tag="meeting.started"):
    details: Details


class MeetingFinished(CausedEvent, frozen=True, tag="meeting.finished"):
    details: Details


class MeetingWrappedUp(Event, frozen=True, tag="meeting.wrapped_up"):
    """What was heard up to this position has had its summary asked for, or is to have none."""

    through_position: int


MeetingEvent = MeetingStarted | MeetingFinished | MeetingWrappedUp


class Meeting(Value, frozen=True):
    details: Details = Details()
    started_at: datetime | None = None
    finished_at: datetime | None = None
    wrapped_through: int = 0
    wrap_ups: int = 0  # since it last started

    @property
    def quiet(self) -> timedelta:
        """How long no chunk must have been pending, before it is summarised."""
        return QUIET * int(QUIET_GROWTH ** min(self.wrap_ups, MAX_GROWTHS))


def evolve(meeting: Meeting, event: MeetingEvent) -> Meeting:
    match event:
        case MeetingStarted():
            started_at = meeting.started_at or event.at
            return Meeting(event.details, started_at, None, meeting.wrapped_through)
        case MeetingFinished():
            finished_at = meeting.finished_at or event.at
            return replace(meeting, details=event.details, finished_at=finished_at)
        case MeetingWrappedUp():
            through = event.through_position
            return replace(meeting, wrapped_through=through, wrap_ups=meeting.wrap_ups + 1)


def with_details(known: Details, given: Details) -> Details:
    """Whoever has once been named has taken part."""
    everyone = tuple(dict.fromkeys([*known.participants, *given.participants]))
    if len(everyone) > MAX_PARTICIPANTS:
        raise Refusal("too_large", f"A meeting has at most {MAX_PARTICIPANTS} participants.")
    return Details(
        space_id=given.space_id or known.space_id,
        language=given.language or known.language,
        participants=everyone,
        is_summarised=known.is_summarised if given.is_summarised is None else given.is_summarised,
    )


def wrap_up(meeting: Meeting, at: datetime, through_position: int) -> list[MeetingEvent]:
    is_new = through_position > meeting.wrapped_through
    return [MeetingWrappedUp(at, through_position)] if is_new else []


def unknown(meeting_id: str) -> Refusal:
    return Refusal("not_found", f"There is no meeting {meeting_id!r}.")


def conversation_of(meeting: Address) -> Address:
    """It holds no messages, so a chat of the same id takes no harm."""
    return Address(meeting.workspace, _PREFIX + meeting.key)


def meeting_id_of(conversation: Address) -> str | None:
    return conversation.key[len(_PREFIX) :] if conversation.key.startswith(_PREFIX) else None
