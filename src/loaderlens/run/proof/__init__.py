"""Applies a fix to a copy of the loader, runs that, and judges what came of it."""
