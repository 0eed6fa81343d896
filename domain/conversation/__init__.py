"""A conversation: its messages, and the requests that they make of the assistant."""
