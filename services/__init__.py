"""Everything that does I/O, in layers: see the import rules in pyproject.toml."""
