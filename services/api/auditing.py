"""The routes that replay a ledger. They take as long as the commands do."""

from datetime import datetime
from tempfile import TemporaryFile
from typing import Annotated

from litestar import get, post
from litestar.openapi import ResponseSpec
from litestar.params import QueryParameter
from litestar.types import ASGIApp

from domain.base import Address
from domain.errors import Refusal
from projections.rows import Paging
from services.api.billing import closed_windows
from services.api.sending import Sender, sending
from services.api.session import Session, time_of
from services.contracts.audit import Report, read_head
from services.contracts.tokens import LEDGER_READERS, OVERSEERS

MOST_WINDOWS = 10_000

_REPORT = ResponseSpec(Report, generate_examples=False, description="`ok` is false for a fault.")
_CSV = ResponseSpec(str, generate_examples=False, media_type="text/csv", description="The table.")


@post("/api/v1/ledger/verify", status_code=200, responses={200: _REPORT})
async def post_verification(
    session: Session,
    expect: Annotated[str | None, QueryParameter(description="A head noted earlier")] = None,
) -> ASGIApp:
    """What `letopis audit verify` finds in this workspace."""
    session.require(*LEDGER_READERS)
    try:
        arguments = [f"--expect={read_head(expect)}"] if expect else []
    except ValueError as error:
        raise Refusal("invalid_request", str(error)) from None
    await _require_ledger(session)
    arguments += ["--format=json", f"--schema={session.store.database.schema}"]
    return _replaying(session, b"application/json", "verify", *arguments)


@get("/api/v1/statement", responses={200: _CSV})
async def get_statement(
    session: Session,
    period_end: Annotated[
        str | None, QueryParameter(name="periodEnd", description="Of a past window")
    ] = None,
) -> ASGIApp:
    """A window's statement as CSV, by default the current one's."""
    session.require(*OVERSEERS)
    end = time_of("periodEnd", period_end)
    await _require_ledger(session)
    window = [f"--window={await _number_of(session, end)}"] if end else []
    return _replaying(session, b"text/csv; charset=utf-8", "statement", "--format=csv", *window)


async def _require_ledger(session: Session) -> None:
    if not (await session.store.ledgers.latest(Address(session.workspace))).state.window.number:
        raise Refusal("not_found", "The ledger has no window yet.")


async def _number_of(session: Session, period_end: datetime) -> int:
    for closed in (await closed_windows(session, Paging(MOST_WINDOWS, None))).items:
        if closed.window.period_end == period_end:
            return closed.window.number
    raise Refusal("not_found", "No past window ends at that time.")


def _replaying(session: Session, content_type: bytes, *arguments: str) -> ASGIApp:
    async def write(sender: Sender) -> None:
        with TemporaryFile() as output:
            await session.backend.replays.run(session.workspace, output, *arguments)
            await sender.file(output, content_type)

    return sending(write)
