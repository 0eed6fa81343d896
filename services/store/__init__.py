"""Everything that is kept in, or travels through, NATS."""
