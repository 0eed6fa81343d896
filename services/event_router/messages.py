"""Applies the events of a conversation."""

from datetime import UTC, datetime, timedelta

from msgspec import UNSET

from domain import space
from domain.base import Address
from domain.claims import OWN_REQUEST_ID, message_key, request_key
from domain.conversation import events
from domain.conversation import state as conversation
from domain.conversation.events import ConversationEvent, MessageRef, Question, Sequences
from domain.conversation.state import Conversation
from domain.dialogue.materials import About, Attachment, Passage
from domain.dialogue.turns import as_data
from domain.employee import Employee
from domain.errors import Refusal
from domain.space import SpaceSettings
from services.calls.opening import start_if_next
from services.contracts import inbound
from services.event_router.forgetting import forget_source
from services.event_router.intake import Intake, Repeat, followed_up
from services.store.heads import Head


async def post(intake: Intake, event: inbound.MessagePosted) -> bool:
    """Returns whether the message became a request."""
    store, message_id = intake.store, event.own_message_id
    key = await store.keyring.key_of(intake.workspace, event.user_id)
    cause, text = intake.cause(event, key), key.seal(event.text)
    about, attachments = _about(event.about) if event.about else None, _attachments(event)
    passages = [Passage(each.title or "", each.text, each.url) for each in event.passages or ()]
    if OWN_REQUEST_ID.fullmatch(event.id):
        raise Refusal(
            "id_conflict", "Ids of this form belong to requests that Letopis names itself."
        )

    async def decide(head: Head[Conversation]) -> list[ConversationEvent]:
        _require_own_chat(intake, head.state)
        if taken := await intake.claim(message_key(event.conversation_id, message_id)):
            if taken.message and taken.message.role == "assistant":
                return []  # the echo of a reply
            raise _message_id_taken(message_id)
        now = datetime.now(UTC)
        employee = await intake.read(store.employees, event.user_id) if event.asks else None
        posted = events.MessagePosted(
            at=now,
            cause=cause,
            kind=event.kind,
            message_id=message_id,
            thread_id=event.thread_id,
            user_id=event.user_id,
            text=text,
            sent_at=event.at or now,
            asks=event.asks,
            attachments=key.seal(as_data(attachments)) if attachments else None,
            about=key.seal(as_data(about)) if about else None,
            space_id=event.space_id,
            minute=int(intake.received_at.timestamp()) // 60,
            is_remembered=bool(employee and employee.state.preferences.allows_memory),
        )
        if employee is None:
            return conversation.post(head.state, posted, None)
        question = await _question(intake, event, posted, employee, head.sequence)
        limits = intake.lease.config.limits
        conversation.check_pace(head.state, posted.minute, limits.replies_per_minute)
        await store.jobs.require_room(intake.workspace, question, limits.backlog)
        sealed = key.seal(as_data(passages)) if passages else None
        return conversation.post(head.state, posted, events.RequestAccepted(now, question, sealed))

    try:
        written = await intake.write_once(store.conversations, event.conversation_id, cause, decide)
    except Repeat:  # its first handler may have died before this follow-up
        head = await store.conversations.latest(Address(intake.workspace, event.conversation_id))
        await start_if_next(store, head, event.id, is_repeat=True)
        raise
    await start_if_next(store, written.head, event.id, is_repeat=False)
    return event.asks and bool(written.events)


def _about(given: inbound.About) -> About:
    return About(
        kind=given.kind,
        id="" if given.id is None else str(given.id),
        title=given.title or "",
        subtasks=tuple(s if isinstance(s, str) else s.title for s in given.subtasks or ()),
        body=None if given.body is UNSET else given.body or "",
    )


def _attachments(event: inbound.MessagePosted) -> list[Attachment]:
    given = [inbound.Attachment(a) if isinstance(a, str) else a for a in event.attachments or ()]
    return [Attachment(each.file_id, each.name or "") for each in given if each.file_id]


async def _question(
    intake: Intake,
    event: inbound.MessagePosted,
    posted: events.MessagePosted,
    employee: Head[Employee],
    sequence: int,
) -> Question:
    store, llm = intake.store, intake.lease.config.llm
    workspace = await intake.read(store.spaces)
    own = Head(workspace.address, SpaceSettings())
    if event.space_id:
        own = await intake.read(store.spaces, event.space_id)
    level = space.level_for("chat", intake.lease.levels, event.level, own.state, workspace.state)

    root_turn_id = event.thread_id
    if event.thread_id:
        root = await intake.claim(message_key(event.conversation_id, event.thread_id))
        root_turn_id = root.message.turn_id if root and root.message else event.thread_id
    chosen_language = event.language or employee.state.preferences.language
    return Question(
        kind="chat",
        request_id=event.id,
        conversation_id=event.conversation_id,
        thread_id=event.thread_id,
        root_turn_id=root_turn_id,
        message_id=posted.message_id,
        sent_at=posted.sent_at,
        user_id=event.user_id,
        key_id=posted.text.keys[0],
        is_remembered=posted.is_remembered,
        department_id=employee.state.identity.department_id,
        space_id=event.space_id,
        language=chosen_language or own.state.language or workspace.state.language,
        level=level.id,
        models=llm.models_at(level.id),
        has_materials=bool(event.passages),
        seen=Sequences(sequence, employee.sequence, workspace.sequence, own.sequence),
        deadline=posted.at + timedelta(seconds=llm.deadline_seconds),
    )


async def revise(intake: Intake, event: inbound.MessageEdited | inbound.MessageDeleted) -> None:
    claim = await intake.claim(message_key(event.conversation_id, event.message_id))
    message, origin = claim.message if claim else None, intake.origin
    is_edit = isinstance(event, inbound.MessageEdited)
    if is_edit and claim and message:  # which would bring an erased message back, whole
        erasure = (await intake.read(intake.store.employees, message.user_id)).state.erasure
        message = None if erasure and claim.position <= erasure.through_position else message
    if not message or (
        origin.own_chats_only and (message.role, message.user_id) != ("user", origin.actor)
    ):
        raise Refusal("not_found", f"The conversation has no message {event.message_id!r}.")
    key = await intake.store.keyring.key_of(intake.workspace, message.user_id)
    cause = intake.cause(event, key)

    def decide(state: Conversation) -> list[ConversationEvent]:
        _require_own_chat(intake, state)
        if isinstance(event, inbound.MessageEdited):
            return [events.MessageEdited(datetime.now(UTC), cause, message, key.seal(event.text))]
        return [events.MessageDeleted(datetime.now(UTC), cause, message)]

    async def follow_up() -> None:
        if not is_edit and claim and claim.asks:
            author = Address(intake.workspace, message.user_id)
            await forget_source(intake.store, author, claim.position)

    change = intake.change(intake.store.conversations, event.conversation_id, cause, decide)
    await followed_up(change, follow_up)


async def deliver(intake: Intake, event: inbound.ReplyDelivered) -> None:
    asked = await intake.claim(request_key(event.request_id))
    if not (asked and asked.asks and asked.message):
        raise Refusal("not_found", f"There is no request {event.request_id!r}.")
    conversation_id, cause = asked.message.conversation_id, intake.cause(event)
    reply = MessageRef(conversation_id, asked.message.turn_id, "assistant", asked.message.user_id)

    async def decide(head: Head[Conversation]) -> list[ConversationEvent]:
        if event.request_id in head.state.open:
            raise Refusal("reply_pending", f"The request {event.request_id!r} has no reply yet.")
        now = datetime.now(UTC)
        delivered = events.ReplyDelivered(now, cause, reply, event.message_id)
        taken = await intake.claim(message_key(conversation_id, event.message_id))
        if taken is None or taken.message is None or taken.message == reply:
            return [delivered]
        if taken.message.role == "assistant" or taken.asks or taken.position < asked.position:
            raise _message_id_taken(event.message_id)
        return [events.MessageDeleted(now, cause, taken.message), delivered]  # the echo came first

    await intake.write_once(intake.store.conversations, conversation_id, cause, decide)


def _require_own_chat(intake: Intake, state: Conversation) -> None:
    if intake.origin.own_chats_only and state.kind and state.owner_id != intake.origin.actor:
        raise Refusal("not_found", "You have no direct chat with this id.")


def _message_id_taken(message_id: str) -> Refusal:
    return Refusal(
        "id_conflict", f"Another message of this conversation has the id {message_id!r}."
    )
