"""The route of documents: summaries, and imported files."""

from urllib.parse import unquote

import msgspec
from litestar import get
from litestar.params import FromPath

from domain.base import Address
from domain.conversation import steps
from domain.conversation.request import Request
from domain.errors import Refusal
from projections.documents import DOCUMENTS
from projections.meetings import MEETINGS
from projections.requests import REQUESTS
from services.api.meetings.reading import open_to
from services.api.session import Session
from services.calls.endings import document_of
from services.contracts.documents import Document
from services.contracts.outbound import DocumentCreated


@get("/api/v1/documents/{id:str}")
async def get_document(session: Session, id: FromPath[str]) -> Document:
    """For whoever asked for it and, of a meeting, whoever took part."""
    database, document_id = await session.store.current_projections(), unquote(id)
    imported = await DOCUMENTS.get(database, session.workspace, document_id)
    request_id = imported.request_id if imported else document_id
    row, created = await REQUESTS.get(database, session.workspace, request_id), None
    if row and await _may_read(session, row.request):
        created = await (
            _imported(session, row.request, imported.position)
            if imported
            else _summary(session, row.request)
        )
    if created is None:
        raise Refusal("not_found", "There is no such document.")
    fields = msgspec.structs.asdict(created)
    del fields["id"]
    return Document(created_at=fields.pop("at"), **fields)


async def _may_read(session: Session, request: Request) -> bool:
    if session.may_read_text_of(request.question.user_id):
        return True
    if (meeting_id := request.question.meeting_id) is None:
        return False
    minutes = await MEETINGS.get(session.store.database, session.workspace, meeting_id)
    return bool(minutes and await open_to(session, session.caller.user_id, [minutes]))


async def _summary(session: Session, request: Request) -> DocumentCreated | None:
    question, ending = request.question, request.ending
    if question.kind != "summary" or not isinstance(ending, steps.RequestCompleted):
        return None
    markdown = await session.store.keyring.open(ending.reply)
    return document_of(question, ending.at, markdown) if markdown else None


async def _imported(session: Session, request: Request, position: int) -> DocumentCreated | None:
    store, address = session.store, Address(session.workspace, request.question.conversation_id)
    event = await store.conversations.event_at(address, position)
    assert isinstance(event, steps.DocumentCreated)
    return await store.keyring.open_as(event.document, DocumentCreated)
