"""Fetches every sample of a dataset, in processes that may crash or hang."""
