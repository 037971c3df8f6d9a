"""Faults within one sample that raise nothing, read from its inspected steps."""
