"""Findings about what collation did to the samples."""

from loaderlens.model.finding import Finding
from loaderlens.model.recording import Recording


def find(recording: Recording) -> list[Finding]:
    return []
