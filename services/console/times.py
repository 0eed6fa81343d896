"""Times as a browser's fields send them, which the console reads as UTC."""

from datetime import UTC, datetime, timedelta

from domain.errors import Refusal


def read_utc(text: str, later: timedelta = timedelta()) -> datetime | None:
    if not text.strip():
        return None
    try:
        time = datetime.fromisoformat(text.strip())
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).astimezone(UTC) + later
    except ValueError, OverflowError:
        message = "Expected a date such as 2026-08-01, or a time such as 2026-08-01T14:30."
        raise Refusal("invalid_request", message) from None
