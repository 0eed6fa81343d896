"""The routes of meetings."""
