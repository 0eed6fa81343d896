"""Tells a platform of a chunk's placeholder and of how it ends, and disposes of its audio."""

from datetime import datetime
from typing import Any

import msgspec

from domain.conversation.events import Question
from domain.errors import Failure
from domain.meetings.segments import segment_id_in
from services.contracts.internal import Origin
from services.contracts.outbound import TranscriptDropped, TranscriptPending, TranscriptReady
from services.store import inbox, outbox
from services.store.broker import digest
from services.store.store import Store


async def send_pending(store: Store, workspace: str, question: Question) -> None:
    pending = TranscriptPending(**_fields("pending", question, question.sent_at))
    await outbox.send(store.broker, workspace, pending)


async def send_text(
    store: Store, workspace: str, question: Question, at: datetime, text: str
) -> None:
    fields = _fields("ending", question, at)
    event = (
        TranscriptReady(**fields, text=text) if text else TranscriptDropped(**fields, error=None)
    )
    await outbox.send(store.broker, workspace, event)
    await store.audio.delete(workspace, question.chunk.audio_id if question.chunk else None)


async def send_failure(
    store: Store, workspace: str, question: Question, at: datetime, error: Failure
) -> None:
    dropped = TranscriptDropped(**_fields("ending", question, at), error=error)
    audio_id = question.chunk.audio_id if question.chunk else None
    if error.code == "cancelled":
        await store.audio.delete(workspace, audio_id)
    elif audio_id:
        letter = msgspec.json.encode(msgspec.to_builtins(dropped) | {"audioId": audio_id})
        await inbox.dead_letter(
            store.broker, workspace, dropped.id, letter, error, Origin(kind="chunk")
        )
    await outbox.send(store.broker, workspace, dropped)


def _fields(purpose: str, question: Question, at: datetime) -> dict[str, Any]:
    assert question.chunk
    return {
        "id": digest(purpose, question.request_id),
        "at": at,
        "meeting_id": question.meeting_id,
        "segment_id": segment_id_in(question.request_id),
        "request_id": question.request_id,
        "user_id": question.user_id,
        "start": question.chunk.start,
        "end": question.chunk.end,
    }
