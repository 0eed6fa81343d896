"""Read models in PostgreSQL. All of it can be dropped, and rebuilt from the streams."""
