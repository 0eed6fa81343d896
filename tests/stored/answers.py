"""The questions that a set puts to the HTTP API, whose answers do not change as time goes on."""

from datetime import UTC, datetime
from urllib.parse import parse_qs, quote, urlsplit

PLATFORM = "platform"


async def ask(ws, user, path):
    token = ws.token(user, *(["platform", "global"] if user == PLATFORM else []))
    answer = await ws.call("GET", f"/api/v1/{path}", token=token)
    return {"status": answer.status, "body": answer.json if answer.status == 200 else None}


def looks_ahead(path):
    """Only on a machine whose clock is behind the set's, where `at` would mean the present."""
    times = parse_qs(urlsplit(path).query).get("at", ())
    return any(datetime.fromisoformat(each) > datetime.now(UTC) for each in times)


def questions(ws, meanings, now):
    """Each is a user and a path."""
    events = [
        event
        for commit in meanings.values()
        if ws.name in commit["subject"].split(".")
        for event in commit["events"]
    ]
    asked = [each["question"] for each in events if each["type"] == "request.accepted"]
    at, users = quote(now.isoformat()), sorted({each["userId"] for each in asked})
    paths = ["requests?limit=1000", "charges?limit=1000", "meetings", "employee-profiles"]
    paths += ["settings", "settings?spaceId=space-1", f"ledger?at={at}&limit=3"]
    paths += [f"window?at={quote(each['at'])}" for each in events if "window_" in each["type"]]
    paths += [f"window?at={at}"]
    paths += [f"usage?groupBy={by}&from=2020-01-01T00:00:00Z&to={at}" for by in ("user", "level")]
    paths += [f"names?departmentId=department-2&userId={'&userId='.join(users)}"]
    paths += [f"documents/{e['documentId']}" for e in events if "documentId" in e]
    for each in asked:
        paths.append(f"requests/{each['requestId']}/events?limit=1000")
        if each["kind"] == "chat":
            paths.append(f"conversations/{each['conversationId']}/messages?limit=1000")
        if each["kind"] == "summary":
            paths.append(f"documents/{each['requestId']}")
        if each["meetingId"]:
            paths.append(f"meetings/{each['meetingId']}")
    own = ["conversations", *(f"employees/{{}}/{x}" for x in ("preferences", "profile"))]
    own.append("employees/{}/profile/history")
    return [(PLATFORM, path) for path in dict.fromkeys(paths)] + [
        (user, path.format(user)) for user in users for path in own
    ]
