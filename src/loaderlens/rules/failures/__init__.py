"""Findings about errors, deaths, hangs and speed."""
