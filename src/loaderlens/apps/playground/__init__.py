"""Change a loader's settings, and watch."""
