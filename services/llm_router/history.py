"""The messages that a question sees, and the form in which a model is shown them."""

from collections.abc import Iterable
from typing import NamedTuple

from domain.base import Sealed
from domain.conversation import transcript
from domain.conversation.transcript import Message
from domain.conversation.work import Proposal
from domain.dialogue.briefing import said_in_channel
from domain.dialogue.materials import Attachment
from domain.dialogue.turns import Turn, as_data
from domain.errors import Refusal
from projections import history
from services.llm_router.context import Context

PROPOSAL_FIELD_CHARACTERS = 300
_OUTCOMES = {True: "applied", False: "declined", None: "not decided"}


class Placed(NamedTuple):
    position: int
    turn: Turn


class Attached(NamedTuple):
    attachment: Attachment
    user_id: str  # whose message it came with
    sealed: Sealed | None


async def seen_messages(context: Context, tokens: int) -> list[Message]:
    """What the projection holds, and on top of it the commits that it has not reached."""
    store, head, question = context.store, context.head, context.question
    projected: list[Message] = []
    sequence = 0
    if head.before_tail:
        projected, sequence = await history.newest(
            store.database, context.workspace, question, context.day, tokens
        )
    if sequence < head.before_tail and store.database.hurry:
        await store.database.hurry(["LOG"])  # the next question here then has less to fetch
    messages = {message.key: message for message in projected}
    async for commit in store.conversations.commits_after(head, sequence):
        for recorded in commit.events:
            key = transcript.key_of(recorded.event)
            if key and (message := transcript.evolve(messages.get(key), recorded)):
                messages[key] = message
    if seen := transcript.seen_by(question, context.day, messages.values()):
        return [*await readable(context, seen[:-1]), seen[-1]]
    raise Refusal("message_deleted", "The question was deleted before it was answered.")


async def readable(context: Context, messages: list[Message]) -> list[Message]:
    """Without those of users who have been erased."""
    own, keyring = context.key.ids, context.store.keyring
    return [
        m for m in messages if m.text and (m.text.keys == own or await keyring.can_open(m.text))
    ]


async def as_turns(context: Context, messages: list[Message]) -> list[Placed]:
    in_channel, keyring = context.briefing.in_channel, context.store.keyring
    names = await _names(context, messages) if in_channel else {}
    turns = []
    for message in messages:
        text = await keyring.open(message.text)
        if in_channel and message.role == "user":
            text = said_in_channel(names[message.user_id], text)
        if message.attachments:
            files = as_data(await _attachments_of(context, message))
            text = f"{context.templates['attachments'].safe_substitute(files=files)}\n{text}"
        turns.append(Placed(message.position, Turn(message.role, text if text.strip() else "…")))
        if message.proposals:
            # Not in the assistant's own turn, where a model would learn to write such notes.
            outcomes = as_data(await _proposals_of(context, message))
            note = context.templates["proposals"].safe_substitute(proposals=outcomes)
            turns.append(Placed(message.position, Turn("user", note)))
    return turns


async def as_records(context: Context, messages: list[Message]) -> list[dict[str, object]]:
    """For a model to read as data."""
    names, records = await _names(context, messages), []
    for message in messages:
        speaker = (
            {"from": names[message.user_id]} if message.role == "user" else {"assistant": True}
        )
        record = {
            **speaker,
            "text": await context.store.keyring.open(message.text),
        }
        if message.attachments:
            record["files"] = await _attachments_of(context, message)
        if message.proposals:
            record["proposals"] = await _proposals_of(context, message)
        records.append(record)
    return records


def latest_about(context: Context, messages: list[Message]) -> int | None:
    """The position of the message that says what is discussed. Only a thread remembers it."""
    candidates = messages if context.question.thread_id else messages[-1:]
    return next((each.position for each in reversed(candidates) if each.has_about), None)


async def attached_files(context: Context) -> list[Attached]:
    database, conversation_id = await context.store.current_projections(), context.head.address.key
    return [
        Attached(attachment, message.user_id, message.attachments)
        for message in await history.with_files(database, context.workspace, conversation_id)
        for attachment in await _attachments_of(context, message)
    ]


async def _attachments_of(context: Context, message: Message) -> list[Attachment]:
    return await context.store.keyring.open_all(message.attachments, Attachment)


async def _proposals_of(context: Context, message: Message) -> list[Proposal]:
    def brief(value: object) -> object:
        text = value if isinstance(value, str) else as_data(value)
        is_long = len(text) > PROPOSAL_FIELD_CHARACTERS
        return f"{text[:PROPOSAL_FIELD_CHARACTERS]}…" if is_long else value

    proposals = await context.store.keyring.open_all(message.proposals, Proposal)
    return [
        {name: brief(value) for name, value in proposal.items()}
        | {"outcome": _OUTCOMES[message.applied.get(proposal["id"])]}
        for proposal in proposals
    ]


async def _names(context: Context, messages: Iterable[Message]) -> dict[str, str]:
    return await context.store.names(context.workspace, [each.user_id for each in messages])
