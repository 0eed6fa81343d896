"""The event-router role: applies a platform's events, in order and once each."""
