"""POST /api/v1/files."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated

import msgspec
from litestar import post
from litestar.openapi.spec import OpenAPIMediaType, OpenAPIType, Operation, RequestBody, Schema
from litestar.params import QueryParameter

from domain.errors import Refusal
from services.api.session import HttpRequest, Session
from services.api.uploads import open_upload
from services.contracts.inbound import Id
from services.contracts.resources import Resource

# Half of what Datalab takes, because a conversion holds its file in memory.
MAX_FILE_BYTES = 100 * 1024 * 1024
MAX_NAME_LENGTH = 255
DEFAULT_NAME = "document.pdf"
SIGNATURE = b"%PDF-"
SIGNATURE_WITHIN_BYTES = 1024  # PDF readers put up with a preamble, so some writers leave one

Name = Annotated[str | None, QueryParameter(description="By default, the form's file name")]
Owner = Annotated[str | None, QueryParameter(name="userId", description="Whose file it is")]


class UploadedFile(Resource):
    file_id: str
    name: str
    size: int


@dataclass
class _TakesPdf(Operation):
    def __post_init__(self) -> None:
        pdf = Schema(type=OpenAPIType.STRING, content_media_type="application/pdf")
        form = Schema(
            type=OpenAPIType.OBJECT,
            properties={"file": pdf},
            required=["file"],
            additional_properties=False,
        )
        self.request_body = RequestBody(
            {
                "application/pdf": OpenAPIMediaType(pdf),
                "multipart/form-data": OpenAPIMediaType(form),
            },
            description=f"A PDF of at most {MAX_FILE_BYTES} bytes.",
            required=True,
        )


@post("/api/v1/files", request_max_body_size=None, operation_class=_TakesPdf)
async def post_file(
    request: HttpRequest, session: Session, name: Name = None, owner_id: Owner = None
) -> UploadedFile:
    """Keeps a PDF for 7 days, to be attached to a message."""
    me = session.caller.user_id
    if owner_id not in (None, me):
        session.require("platform")
        try:
            msgspec.convert(owner_id, Id)
        except msgspec.ValidationError as error:
            raise Refusal("invalid_request", f"`userId`: {error}.") from None
    if not session.caller.has("platform"):
        owner_id = me
    upload = await open_upload(request, MAX_FILE_BYTES)
    name = name or upload.name or DEFAULT_NAME
    if len(name) > MAX_NAME_LENGTH:
        raise Refusal("invalid_request", f"`name` takes at most {MAX_NAME_LENGTH} characters.")
    stored = await session.store.files.put(
        session.workspace, name, _only_pdf(upload.content), owner_id=owner_id, uploader_id=me
    )
    return UploadedFile(stored.id, name, stored.size)


async def _only_pdf(content: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    start = b""
    while len(start) < SIGNATURE_WITHIN_BYTES and (piece := await anext(content, None)):
        start += piece
    if not start:
        raise Refusal("invalid_request", "The file is empty.")
    if SIGNATURE not in start[:SIGNATURE_WITHIN_BYTES]:
        raise Refusal("invalid_request", "The file is not a PDF: it does not begin with `%PDF-`.")
    yield start
    async for piece in content:
        yield piece
