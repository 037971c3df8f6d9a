"""The pictures of what the batches hold."""
