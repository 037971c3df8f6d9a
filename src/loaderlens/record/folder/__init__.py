"""A job's recording folder."""
