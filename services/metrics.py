"""What this process has done, for Prometheus. No label names a workspace or a user."""

from prometheus_client import Counter, Histogram

_CALL = "provider", "reason"

CALL_SECONDS = Histogram(
    "letopis_provider_call_seconds",
    "How long provider calls took.",
    _CALL,
    buckets=(0.05, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 120, 300),
)
CALL_ERRORS = Counter("letopis_provider_errors", "Provider calls that failed.", (*_CALL, "fault"))
TOKENS = Counter("letopis_tokens", "Tokens that were charged for.", (*_CALL, "level", "kind"))
REQUESTS = Counter("letopis_requests", "Requests that have ended.", ("kind", "status"))
EVENTS = Counter("letopis_events", "Events that were taken from the inbox.", ("outcome",))
