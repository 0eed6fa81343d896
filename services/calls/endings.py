"""What a platform is told when a request ends. All of it is safe to repeat."""

from datetime import datetime

from domain.conversation.events import Question
from domain.conversation.request import ERASED
from domain.conversation.steps import Ending, RequestCompleted, RequestFailed
from domain.conversation.work import Proposal
from domain.dialogue.turns import Templates, phrase
from domain.errors import Failure
from domain.summaries import title_of
from services.calls import transcripts
from services.contracts import outbound
from services.store import outbox
from services.store.broker import digest
from services.store.store import Store


async def send_ending(
    store: Store, templates: Templates, workspace: str, question: Question, ending: Ending
) -> None:
    request_id, keyring, at = question.request_id, store.keyring, ending.at
    ending_id = digest("ending", workspace, question.conversation_id, request_id)
    place = question.shown_conversation_id, question.thread_id

    if not (isinstance(ending, RequestCompleted) and await keyring.can_open(ending.reply)):
        error = ending.error if isinstance(ending, RequestFailed) else ERASED
        if question.chunk:
            return await transcripts.send_failure(store, workspace, question, at, error)
        failed = outbound.RequestFailed(
            ending_id, at, request_id, question.user_id, *place, error, question.meeting_id
        )
        await outbox.send(store.broker, workspace, failed)
        if notice := _notice(templates, question, failed.id, at, error):
            await outbox.send(store.broker, workspace, notice)
        return None

    text = await keyring.open(ending.reply)
    if question.chunk:
        return await transcripts.send_text(store, workspace, question, at, text)
    if question.kind == "summary":
        return await outbox.send(store.broker, workspace, document_of(question, at, text))
    proposals = await keyring.open_all(ending.proposals, Proposal)
    reply = outbound.ReplyPosted(
        ending_id,
        at,
        request_id,
        question.conversation_id,
        question.thread_id,
        text,
        proposals,
        ending.is_cut_off,
    )
    return await outbox.send(store.broker, workspace, reply)


def document_of(summary: Question, at: datetime, markdown: str) -> outbound.DocumentCreated:
    """It goes by the id of its request."""
    return outbound.DocumentCreated(
        id=summary.request_id,
        at=at,
        document_id=summary.request_id,
        title=title_of(markdown) or "",
        markdown=markdown,
        request_id=summary.request_id,
        space_id=summary.space_id,
        folder=None,
        meeting_id=summary.meeting_id,
        conversation_id=summary.shown_conversation_id,
        thread_id=summary.thread_id,
    )


def _notice(
    templates: Templates, question: Question, ending_id: str, at: datetime, error: Failure
) -> outbound.NoticePosted | None:
    if error.code != "tokens_exhausted":
        return None
    text = phrase(templates, error.code, question.language)
    return outbound.NoticePosted(
        digest("notice", ending_id), at, question.user_id, error.code, text
    )
