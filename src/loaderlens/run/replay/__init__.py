"""Makes a recorded batch again."""
