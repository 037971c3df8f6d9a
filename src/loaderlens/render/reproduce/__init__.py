"""What `reproduce` shows."""
