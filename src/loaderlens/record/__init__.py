"""Runs beside the loader and writes down what it does."""
