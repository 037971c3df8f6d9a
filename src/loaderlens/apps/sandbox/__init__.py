"""Type a sample, and watch it collate."""
