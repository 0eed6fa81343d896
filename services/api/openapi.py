"""The OpenAPI document: Litestar's, with the parts that it cannot see added."""

from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Router
from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme

from services.api.session import HttpRequest, authenticate
from services.contracts.documents import MeetingChange, SummaryWanted, TranslationWanted
from services.contracts.inbound import InboundEvent
from services.contracts.openai_request import ChatCompletionRequest
from services.contracts.openai_response import OpenAIError
from services.contracts.profiles import ProfilePatch
from services.contracts.resources import Error

# The routes decode these themselves, to name a mistake in our own way.
_BODIES = {
    ("post", "/events"): InboundEvent | list[InboundEvent],
    ("post", "/v1/chat/completions"): ChatCompletionRequest,
    ("patch", "/api/v1/employees/{userId}/profile"): ProfilePatch,
    ("post", "/love/connect"): MeetingChange,
    ("post", "/love/disconnect"): MeetingChange,
    ("post", "/summarize"): SummaryWanted,
    ("post", "/translate"): TranslationWanted,
}


def _json(schema: object) -> dict[str, object]:
    return {"application/json": {"schema": schema}}


class _Document(JsonRenderPlugin):
    def render(self, request: HttpRequest, openapi_schema: dict[str, Any]) -> bytes:
        (error, openai_error, *bodies), schemas = msgspec.json.schema_components(
            (Error, OpenAIError, *_BODIES.values()), ref_template="#/components/schemas/{name}"
        )
        openapi_schema["components"]["schemas"] |= schemas
        for path, operations in openapi_schema["paths"].items():
            for operation in operations.values():
                operation["responses"].pop("400", None)  # in Litestar's shape, which is not ours
                operation["responses"]["default"] = {
                    "description": "Error",
                    "content": _json(openai_error if path.startswith("/v1/") else error),
                }
        for (method, path), body in zip(_BODIES, bodies, strict=True):
            operation = openapi_schema["paths"][path][method]
            operation["requestBody"] = {"required": True, "content": _json(body)}
        return super().render(request, openapi_schema)


async def _needs_token(connection: ASGIConnection[Any, Any, Any, Any], _: BaseRouteHandler) -> None:
    authenticate(connection)


def openapi_config() -> OpenAPIConfig:
    bearer = SecurityScheme(type="http", scheme="bearer", bearer_format="JWT")
    return OpenAPIConfig(
        title="Letopis",
        version=version("letopis"),
        use_handler_docstrings=True,
        components=Components(security_schemes={"bearer": bearer}),
        render_plugins=[_Document(path=["/", "/openapi.json"])],
        openapi_router=Router(
            "/schema", route_handlers=[], guards=[_needs_token], include_in_schema=False
        ),
    )
