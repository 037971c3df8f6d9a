"""Findings about the dataset's state and its random generators."""
