"""A private nats-server and PostgreSQL under DATA_DIR, for those who bring none."""
