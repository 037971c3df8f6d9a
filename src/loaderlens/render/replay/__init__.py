"""The views of a replayed batch."""
