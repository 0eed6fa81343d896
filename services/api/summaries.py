"""POST /summarize."""

from typing import NamedTuple

from litestar import post
from msgspec.structs import replace

from domain.base import Address
from domain.claims import message_key
from domain.conversation.events import Question
from domain.errors import Refusal
from domain.ledger.usage import fewest_billed
from domain.meetings.meeting import conversation_of
from projections.claims import CLAIMS
from projections.meetings import spoken_bytes
from projections.messages import written_bytes
from services.api.meetings.reading import visible_minutes
from services.api.session import HttpRequest, Session, read_json
from services.api.waiters import APPLY_TIMEOUT_S
from services.calls.opening import find_asker, new_request_id
from services.contracts.documents import SummaryAccepted, SummaryWanted
from services.store import inbox

MAX_BODY_BYTES = 64 * 1024


class _Subject(NamedTuple):
    conversation_id: str
    size: int
    space_id: str | None
    language: str | None = None
    root_turn_id: str | None = None


@post("/summarize", status_code=202, request_max_body_size=MAX_BODY_BYTES)
async def post_summary(request: HttpRequest, session: Session) -> SummaryAccepted:
    """Summarises a meeting, a conversation or a thread. Its document goes by the request's id."""
    wanted = await read_json(request, SummaryWanted, MAX_BODY_BYTES)
    user = session.acting_for(wanted.user_id)
    # What was published a moment ago belongs to it.
    await inbox.until_taken(session.store.broker, session.workspace, APPLY_TIMEOUT_S)
    find = _meeting if wanted.meeting_id else _conversation
    question = await _question(session, user, wanted, await find(session, wanted))
    await session.open(question)
    return SummaryAccepted(question.request_id)


async def _meeting(session: Session, wanted: SummaryWanted) -> _Subject:
    meeting = Address(session.workspace, wanted.meeting_id or "")
    minutes = await visible_minutes(session, meeting.key, session.reader(wanted.user_id))
    if not (size := await spoken_bytes(session.store.database, meeting)) and not minutes.pending:
        raise Refusal("empty_source", "Nothing has been said in this meeting.")
    details = minutes.meeting.details
    return _Subject(conversation_of(meeting).key, size, details.space_id, details.language)


async def _conversation(session: Session, wanted: SummaryWanted) -> _Subject:
    store, workspace, conversation_id = (
        session.store,
        session.workspace,
        wanted.conversation_id or "",
    )
    state = (await store.conversations.latest(Address(workspace, conversation_id))).state
    reader = session.reader(wanted.user_id)
    is_shown = (
        session.caller.has("platform")
        if state.kind == "channel"
        else reader in (None, state.owner_id)
    )
    if not (state.kind and is_shown):
        raise Refusal("not_found", "There is no such conversation.")
    database, root_turn_id = await store.current_projections(), None
    size = await written_bytes(database, workspace, conversation_id, wanted.thread_id)
    if wanted.thread_id:
        root = await CLAIMS.get(database, workspace, message_key(conversation_id, wanted.thread_id))
        if not (root or size):
            raise Refusal("not_found", "There is no such thread.")
        root_turn_id = root.message.turn_id if root and root.message else None
    elif not size:
        raise Refusal("empty_source", "The conversation has no messages.")
    return _Subject(conversation_id, size, state.space_id, root_turn_id=root_turn_id)


async def _question(
    session: Session, user: Address, wanted: SummaryWanted, subject: _Subject
) -> Question:
    backend, request_id = session.backend, new_request_id("summary")
    asker = await find_asker(session.store, user, subject.space_id)
    level = asker.level(backend.levels, wanted.level, "summary")
    least = fewest_billed(subject.size or 1, level.token_multiplier)
    await backend.settlement.require_tokens(session.workspace, request_id, least)
    own_language = asker.employee.state.preferences.language
    languages = (wanted.lang or "").strip(), own_language, subject.language, asker.settings.language
    return replace(
        asker.summary(request_id, subject.conversation_id, backend.config.llm, level, subject.size),
        meeting_id=wanted.meeting_id,
        thread_id=wanted.thread_id,
        root_turn_id=subject.root_turn_id,
        language=next(filter(None, languages), None),
    )
