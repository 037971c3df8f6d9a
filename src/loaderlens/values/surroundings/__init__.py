"""Reads what lay around a failure in a dataset. None of the user's code runs."""
