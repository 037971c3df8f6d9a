"""Findings about what collation did to the samples."""
