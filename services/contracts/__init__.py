"""The types that cross the wire, kept apart from the stored events."""
