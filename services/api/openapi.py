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
from services.contracts.inbound import InboundEvent
from services.contracts.resources import Error


def _json(schema: object) -> dict[str, object]:
    return {"application/json": {"schema": schema}}


class _Document(JsonRenderPlugin):
    def render(self, request: HttpRequest, openapi_schema: dict[str, Any]) -> bytes:
        (event, error), schemas = msgspec.json.schema_components(
            (InboundEvent, Error), ref_template="#/components/schemas/{name}"
        )
        openapi_schema["components"]["schemas"] |= schemas
        for path in openapi_schema["paths"].values():
            for operation in path.values():
                operation["responses"].pop("400", None)  # in Litestar's shape, which is not ours
                operation["responses"]["default"] = {
                    "description": "Error",
                    "content": _json(error),
                }
        body = _json({"anyOf": [event, {"type": "array", "items": event}]})
        openapi_schema["paths"]["/events"]["post"]["requestBody"] = {
            "required": True,
            "content": body,
        }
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
