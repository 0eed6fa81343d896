"""Tokens, permissions, lists and errors."""

import asyncio
import time
from urllib.parse import quote

import jwt
import pytest
from openapi_spec_validator import validate

from services.api.app import routed
from tests.support.workspace import SECRET, channel, direct, event, mention, subscription


async def test_every_route_but_the_health_checks_needs_a_token(ws):
    schema = await ws.get("/schema")
    validate(schema)
    assert "requestBody" in schema["paths"]["/events"]["post"]
    # From the router, as the schema need not list them all.
    statuses = {
        (method, route.path): (await ws.call(method, route.path_format, token="")).status
        for route in routed(backend=None).routes
        for method in route.methods - {"OPTIONS"}
    }
    assert {path for _, path in statuses} >= {"/events", "/schema", "/schema/asyncapi.json"}
    public = {route: status for route, status in statuses.items() if status != 401}
    assert public == {("GET", "/healthz"): 200, ("GET", "/readyz"): 200}


async def test_a_bad_token_is_401(ws):
    claims = {"sub": "ann", "workspace": ws.name}
    lasting = claims | {"exp": time.time() + 60}
    for token in (
        "nonsense",
        ws.token("ann", exp=1),
        ws.token("ann", workspace="a.*"),
        ws.token("ann", workspace="a" * 65),
        ws.token("ann", permissions="platform"),
        jwt.encode(claims, jwt.Key.from_secret(SECRET)),
        jwt.encode(lasting, jwt.Key.from_secret(SECRET[::-1])),
        jwt.encode(lasting, None, "none"),
    ):
        assert (await ws.call("GET", "/levels", token=token)).refusal == (401, "unauthorized")


@pytest.mark.parametrize(
    ("permission", "allowed"),
    [
        (None, {"own chat", "own preference"}),
        ("auditor", {"own chat", "own preference"}),
        ("global", {"own chat", "own preference"}),
        ("canManageEmployeeProfiles", {"own chat", "own preference"}),
        ("admin", {"own chat", "own preference", "settings"}),
    ],
)
async def test_who_may_send_which_event(ws, permission, allowed):
    events = {
        "own chat": direct(),
        "own preference": event("preference.changed", userId="ann", language="ru"),
        "settings": event("settings.changed", language="ru"),
        "another's chat": direct(user="bob"),
        "another's preference": event("preference.changed", userId="bob", language="ru"),
        "channel": channel("hi"),
        "directory": event("user.updated", userId="ann", departmentId="board"),
        "department": event("department.updated", departmentId="board", parentId="mine"),
        "own erasure": event("user.erased", userId="ann"),
        "another's memory": event("memory.cleared", userId="bob"),
        "delivery": event("reply.delivered", requestId="r", messageId="m"),
        "subscription": subscription(None),
        "purchase": event("tokens.purchased", tokens=5),
    }
    token = ws.token("ann", *filter(None, [permission]))
    statuses = {name: (await ws.post(each, token=token)).status for name, each in events.items()}
    assert statuses == {name: 200 if name in allowed else 403 for name in events}


async def test_a_user_writes_only_in_their_own_direct_chats(ws):
    await ws.apply(
        direct(messageId="m"), direct(user="bob", messageId="m"), channel("x", messageId="m")
    )
    token = ws.token("ann")
    for conversation, status in (("dm-ann", 200), ("dm-bob", 404), ("general", 404)):
        place = {"conversationId": conversation, "messageId": "m"}
        for each in (
            event("message.edited", **place, text="changed"),
            event("message.deleted", **place),
            direct(conversationId=conversation),
        ):
            assert (await ws.post(each, token=token)).status == status


@pytest.mark.parametrize(
    ("user", "permission", "sees_status", "sees_text"),
    [
        ("ann", None, True, True),
        ("bob", None, False, False),
        ("bob", "global", False, False),
        ("bob", "admin", True, False),
        ("bob", "auditor", True, False),
        ("bob", "platform", True, True),
    ],
)
async def test_who_may_read_what(ws, user, permission, sees_status, sees_text):
    await ws.apply(
        direct("secret", id="q"),
        event("preference.changed", userId="ann", personalContext="secret"),
    )
    token = ws.token(user, *filter(None, [permission]))

    async def read(path):
        return await ws.call("GET", f"/api/v1/{path}", token=token)

    for path in ("requests/q", "requests/q/events"):
        assert (await read(path)).status == (200 if sees_status else 404)
    for path in ("requests", "charges", "charges?requestId=q"):
        assert len((await read(path)).json["items"]) == sees_status
    assert (await read("charges?userId=ann")).status == (200 if sees_status else 403)
    for path in (
        "requests",
        "requests/q",
        "conversations/dm-ann/messages",
        "employees/ann/preferences",
    ):
        assert ("secret" in str((await read(path)).json)) == sees_text
    assert (await read("settings")).status == (200 if permission in ("admin", "platform") else 403)
    assert (await read("window")).status == 200


async def test_only_the_platform_reads_a_channel(ws):
    await ws.apply(mention("hi"))
    answer = await ws.call("GET", "/api/v1/conversations/general/messages", token=ws.token("ann"))
    assert answer.refusal == (404, "not_found")


async def test_a_token_reaches_only_its_own_workspace(shared_site, ws):
    await ws.apply(direct(id="q"))
    other = shared_site.workspace()
    for path in ("requests/q", "conversations/dm-ann/messages"):
        assert (await other.call("GET", f"/api/v1/{path}")).status == 404
    assert await other.items("/api/v1/requests") == await other.charges() == []


@pytest.mark.parametrize(
    "odd", ["a.b@corp.example", "*", ">", "Иван", "a/b?c#d %2F", "..", "😀" * 200]
)
async def test_an_id_is_any_text(ws, odd):
    asked = await ws.apply(direct(user=odd, id=odd, conversationId=odd), token=ws.token(odd))
    segment = quote(odd, safe="").replace(".", "%2E")
    assert await ws.get(f"/api/v1/requests/{segment}") == asked
    assert len(await ws.items(f"/api/v1/conversations/{segment}/messages")) == 2
    assert await ws.get(f"/api/v1/employees/{segment}/preferences", token=ws.token(odd))


async def test_lists_page_and_filter(ws):
    asked = [await ws.apply(direct(user=user)) for user in ("ann", "bob", "ann", "bob", "ann")]
    since = asked[2]["createdAt"]
    assert await ws.items("/api/v1/requests?limit=2") == asked[::-1]
    assert await ws.items("/api/v1/requests?userId=bob&kind=chat&status=done") == asked[3::-2]
    assert await ws.items(f"/api/v1/requests?from={since}") == asked[:1:-1]
    assert await ws.items("/api/v1/requests?status=processing") == []
    charges = await ws.items(f"/api/v1/charges?limit=1&to={since}")
    assert [charge["requestId"] for charge in charges] == [asked[1]["id"], asked[0]["id"]]


async def test_every_list_takes_a_limit_and_a_cursor(ws):
    schema, lists = await ws.get("/schema"), {}
    for path, methods in schema["paths"].items():
        answer = methods.get("get", {}).get("responses", {}).get("200", {}).get("content", {})
        name = answer.get("application/json", {}).get("schema", {}).get("$ref", "").split("/")[-1]
        if name and "next" in schema["components"]["schemas"][name]["properties"]:
            lists[path] = {each["name"] for each in methods["get"]["parameters"]}
    assert len(lists) > 10
    assert [path for path, names in lists.items() if not names >= {"limit", "cursor"}] == []

    timeline = (await ws.apply(direct()))["links"]["timeline"]
    assert len((await ws.get(f"{timeline}?limit=2"))["items"]) == 2
    assert await ws.items(f"{timeline}?limit=2") == (await ws.get(timeline))["items"]


@pytest.mark.parametrize(
    "query",
    [
        "userID=ann",
        "limit=0",
        "limit=x",
        "cursor=x",
        "status=lost",
        "from=soon",
        "to=2026-08-01T00:00:00",
    ],
)
async def test_a_bad_parameter_is_named(ws, query):
    answer = await ws.call("GET", f"/api/v1/requests?{query}")
    assert answer.refusal == (400, "invalid_request")
    assert f"`{query.partition('=')[0]}`" in answer.json["error"]["message"]


async def test_without_wait_an_event_is_accepted_and_answered_later(ws):
    answer = await ws.call("POST", "/events", [direct(), direct()])
    assert (answer.status, answer.json) == (202, {"accepted": 2})
    assert len(await ws.outbox("reply.posted", at_least=2)) == 2


async def test_an_array_with_a_bad_event_stores_none(ws):
    answer = await ws.post([event("tokens.purchased", tokens=5), direct(userId=7)])
    assert answer.refusal == (400, "invalid_event")
    assert "[1]" in answer.json["error"]["message"]
    assert "userId" in answer.json["error"]["message"]
    await ws.apply(event("tokens.purchased", tokens=1))
    assert (await ws.window())["balance"] == 1


async def test_an_array_reports_on_each_event(ws):
    answer = await ws.post([direct(level="ultra"), direct(), event("tokens.purchased", tokens=1)])
    assert answer.refusal == (400, "unknown_level")
    results = [(each["status"], "request" in each) for each in answer.json["items"]]
    assert results == [("failed", False), ("applied", True), ("applied", False)]


@pytest.mark.parametrize(
    ("body", "refusal"),
    [
        (b"", (400, "invalid_event")),
        (b"7", (400, "invalid_event")),
        (b"[" * 100_000, (400, "invalid_event")),
        (b"[" + b"{}," * 1000 + b"{}]", (413, "too_large")),
        (b" " * (8 * 1024 * 1024 + 1), (413, "too_large")),
    ],
    ids=["empty", "a number", "nested", "long array", "large body"],
)
async def test_a_bad_body_is_refused(ws, body, refusal):
    assert (await ws.post(body)).refusal == refusal


async def test_unknown_routes_and_methods_have_our_error_shape(ws):
    assert (await ws.call("GET", "/nowhere")).refusal == (404, "not_found")
    assert (await ws.call("GET", "/events")).refusal == (405, "method_not_allowed")


async def test_a_token_that_was_good_stops_working_when_it_expires(ws):
    token = ws.token("ann", exp=(expires_at := int(time.time()) + 5))
    await ws.get("/levels", token=token)
    await asyncio.sleep(expires_at + 0.1 - time.time())
    assert (await ws.call("GET", "/levels", token=token)).refusal == (401, "unauthorized")
