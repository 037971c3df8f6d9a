"""Tries a loader with other settings."""
