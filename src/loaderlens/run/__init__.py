"""Runs loaders."""
