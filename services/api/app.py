"""Puts the routes together."""

from functools import cache

from litestar import Litestar, Router
from litestar.datastructures import State
from litestar.di import Provide
from litestar.handlers import BaseRouteHandler
from litestar.params import QueryParameter
from litestar.types import ASGIApp, Receive, Scope, Send

from domain.errors import Refusal
from services.api import (
    asyncapi,
    auditing,
    billing,
    conversations,
    directory,
    documents,
    events,
    files,
    gauges,
    health,
    ledger,
    names,
    requests,
    stream,
    summaries,
    timeline,
    translations,
)
from services.api.errors import on_exception
from services.api.meetings import connecting, ingest
from services.api.meetings.reading import get_meeting, list_meetings
from services.api.openai import completions, models
from services.api.openapi import openapi_config
from services.api.profiles import patching, reading
from services.api.session import Backend, HttpRequest, Session, authenticate


async def _session(request: HttpRequest) -> Session:
    session = authenticate(request)
    # A filter that was mistyped and ignored would give a wrong answer that looks right.
    known = _parameters_of(request.route_handler)
    if unknown := next((name for name in request.query_params if name not in known), None):
        expected = ", ".join(known) or "none"
        raise Refusal("invalid_request", f"Unknown parameter `{unknown}`: expected {expected}.")
    return session


@cache
def _parameters_of(handler: BaseRouteHandler) -> list[str]:
    return [
        field.kwarg_definition.name or name
        for name, field in handler.parsed_fn_signature.parameters.items()
        if isinstance(field.kwarg_definition, QueryParameter)
    ]


def routed(backend: Backend) -> Litestar:
    with_token = Router(
        "/",
        dependencies={"session": Provide(_session)},
        security=[{"bearer": []}],
        route_handlers=[
            asyncapi.get_asyncapi,
            events.post_events,
            files.post_file,
            requests.list_requests,
            requests.get_request,
            timeline.get_timeline,
            stream.get_stream,
            completions.post_completion,
            models.list_models,
            models.get_model,
            conversations.list_chats,
            conversations.get_messages,
            billing.get_window,
            billing.list_windows,
            billing.get_charges,
            billing.get_charge,
            billing.get_usage,
            ledger.get_ledger,
            auditing.post_verification,
            auditing.get_statement,
            names.get_names,
            directory.get_levels,
            directory.get_asr_levels,
            directory.get_settings,
            directory.get_preferences,
            reading.list_profiles,
            reading.get_profile,
            reading.get_history,
            patching.patch_profile,
            connecting.post_connect,
            connecting.post_disconnect,
            ingest.post_chunk,
            list_meetings,
            get_meeting,
            gauges.get_metrics,
            summaries.post_summary,
            documents.get_document,
            translations.post_translation,
        ],
    )
    return Litestar(
        [with_token, health.get_health, health.get_readiness],
        state=State({"backend": backend}),
        exception_handlers={Exception: on_exception},
        openapi_config=openapi_config(),
        logging_config=None,
    )


def create_app(backend: Backend) -> ASGIApp:
    app = routed(backend)

    async def route_on_raw_path(scope: Scope, receive: Receive, send: Send) -> None:
        # An id may hold a slash, so it stays percent-encoded until its route has been found.
        scope["path"] = scope["raw_path"].decode(errors="replace")
        await app(scope, receive, send)

    return route_on_raw_path
