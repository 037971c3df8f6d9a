"""The views of a batch as the model gets it."""
