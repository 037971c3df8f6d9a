"""Findings about what collation did to the samples."""

from loaderlens.model.finding import Finding, worst_first
from loaderlens.model.recording import Recording
from loaderlens.rules.collation import batching, contents, dtypes, failures, padding, structure

RULES = (
    failures.find_failures,
    contents.find_aliased_samples,
    batching.find_double_batching,
    batching.find_dropped_samples,
    structure.find_transposed_lists,
    structure.find_dropped_keys,
    structure.find_hidden_mismatches,
    dtypes.find_mixed_dtypes,
    contents.find_non_finite,
    dtypes.find_float64,
    padding.find_lost_labels,
    padding.find_padding_waste,
    structure.find_gathered_strings,
    structure.find_tuples_made_lists,
)
"""Causes come before their consequences."""


def find(recording: Recording) -> list[Finding]:
    """Every finding about collation, worst first."""
    return worst_first(finding for rule in RULES for finding in rule(recording))
