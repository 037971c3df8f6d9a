"""Findings about which samples were fetched, and by whom."""
