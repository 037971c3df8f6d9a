"""One process's fetches."""
