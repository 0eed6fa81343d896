"""POST /love/send_raw."""

from dataclasses import dataclass

from litestar import post
from litestar.openapi import spec

from domain.meetings.segments import segment_id_in
from services.api.meetings.headers import DESCRIPTIONS, place_of
from services.api.session import HttpRequest, Session, read_body
from services.calls.chunks import Chunks
from services.contracts.documents import ChunkAccepted

MAX_CHUNK_BYTES = 25_000_000  # what OpenAI takes


@dataclass
class _TakesAudio(spec.Operation):
    def __post_init__(self) -> None:
        text = spec.Schema(type=spec.OpenAPIType.STRING)
        content = {
            kind: spec.OpenAPIMediaType(spec.Schema(type=text.type, content_media_type=kind))
            for kind in ("audio/wav", "audio/ogg", "application/octet-stream")
        }
        self.request_body = spec.RequestBody(content, required=True)
        self.parameters = [
            spec.Parameter(name, "header", text, description, required=True)
            for name, description in DESCRIPTIONS.items()
        ]


@post(
    "/love/send_raw",
    status_code=202,
    request_max_body_size=MAX_CHUNK_BYTES,
    operation_class=_TakesAudio,
)
async def post_chunk(request: HttpRequest, session: Session) -> ChunkAccepted:
    """Takes one speaker's chunk of WAV or Ogg/Opus, and answers once it is durable."""
    session.require("platform")
    place = place_of(request.headers, session.workspace)
    data = await read_body(request, MAX_CHUNK_BYTES)
    chunks = Chunks(session.store, session.backend.config)
    request_id = await chunks.take(session.workspace, place, data)
    return ChunkAccepted(segment_id_in(request_id), request_id)
