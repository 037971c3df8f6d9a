"""Reads what is needed to compare a loader with the other splits, and runs no user code."""
