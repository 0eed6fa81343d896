"""The web console: pages that are rendered from the answers of the HTTP API."""
