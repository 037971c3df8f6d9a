"""Measurements of what loaderlens costs. `make bench` runs them all."""
