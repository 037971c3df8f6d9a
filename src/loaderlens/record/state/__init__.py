"""Snapshots of a dataset's attributes."""
