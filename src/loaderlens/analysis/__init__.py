"""Facts derived from a `Recording`, with no wording."""
