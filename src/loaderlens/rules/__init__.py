"""Turns a recording into findings, one module for each family of faults."""

from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording


def find_all(recording: Recording) -> list[Finding]:
    """Every finding, worst first."""
    return []
