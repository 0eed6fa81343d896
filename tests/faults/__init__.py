"""A seeded fault harness, on real processes. docs/operations.md says what it does."""
