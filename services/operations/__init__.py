"""What an operator does by command: backups, restores, and dead letters."""
