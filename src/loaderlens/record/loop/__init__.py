"""The main process: each loader, and each of its epochs."""
