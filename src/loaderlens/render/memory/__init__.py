"""The memory of the fetching processes."""
