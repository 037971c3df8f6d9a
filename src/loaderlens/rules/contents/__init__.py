"""Rules on the values that batches hold: labels, classes and numbers."""
