"""Starts workers, records in them, and learns how they ended."""
