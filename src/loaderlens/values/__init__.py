"""Reads live objects without running their code. This is the hot path of recording."""
