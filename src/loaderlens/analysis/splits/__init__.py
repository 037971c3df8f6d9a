"""Facts about a loader beside the other splits of its data."""
