"""Turns a recording into findings. These names are all that a rule's author needs."""

from loaderlens.model.finding import Family, Finding, Kind
from loaderlens.rules.context import Context, rule

__all__ = ["Context", "Family", "Finding", "Kind", "rule"]
