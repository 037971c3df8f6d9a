"""Reads the frames of an exception without running users' code. Begin at `reader.read_failure`."""
