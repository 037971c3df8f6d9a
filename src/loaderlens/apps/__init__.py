"""Controls above a result. They call the public API as any user does."""
