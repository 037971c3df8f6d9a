"""Turns a recording into findings, one module for each family of faults."""

from collections.abc import Callable, Iterable

from loaderlens.model.finding import Finding, worst_first
from loaderlens.model.recording import Recording
from loaderlens.model.text import safe_str
from loaderlens.rules import collation
from loaderlens.rules.failures import exceptions as failures
from loaderlens.rules.failures import not_traced as gaps
from loaderlens.rules.failures import pickling
from loaderlens.rules.failures import speed as stragglers
from loaderlens.rules.failures import workers as deaths
from loaderlens.rules.failures import workers as timing
from loaderlens.rules.fetching import (
    endings,
    libraries,
    lost,
    order,
    ranks,
    samplers,
    shards,
    streams,
)
from loaderlens.rules.state import copies, mutation, randomness
from loaderlens.rules.state import lost as worker_state

Rule = Callable[[Recording], Iterable[Finding]]

# Among findings of one severity this order stands, so a cause comes before what it can cause.
RULES: tuple[Rule, ...] = (
    pickling.unpicklable,
    deaths.worker_killed,
    failures.getitem_error,
    timing.hang,
    copies.shared_file_handle,
    endings.early_stop,
    endings.exhausted,
    copies.stale_workers,
    shards.shared_samples,
    *ranks.RULES,
    lost.lost_samples,
    streams.idle_workers,
    streams.drop_last_per_worker,
    endings.empty_loader,
    streams.length_mismatch,
    *libraries.RULES,
    samplers.sampler_coverage,
    order.same_order,
    randomness.repeated_random,
    mutation.dataset_mutated,
    worker_state.worker_state_lost,
    *collation.RULES,
    samplers.duplicated_samples,
    samplers.sampler_padding,
    streams.short_batches,
    endings.singleton_batch,
    stragglers.straggler,
    timing.input_bound,
    pickling.carried,
    gaps.not_traced,
)
RULE_FAILED = "A check could not run"


def find_all(recording: Recording) -> list[Finding]:
    """Every finding, worst first."""
    findings: list[Finding] = []
    for rule in RULES:
        try:
            findings += rule(recording)
        except Exception as error:
            findings.append(_rule_failed(rule, error))
    explained = any(finding.severity == "error" for finding in findings)
    if not explained and (finding := failures.unexplained_error(recording)):
        findings.append(finding)
    return worst_first(findings)


def _rule_failed(rule: Rule, error: Exception) -> Finding:
    name = f"{rule.__module__.removeprefix(f'{__name__}.')}.{rule.__name__}"
    return Finding(
        "not-traced",
        "note",
        RULE_FAILED,
        f"The check `{name}` failed with `{type(error).__name__}: {safe_str(error, 200)}`, so what "
        "it looks for may have gone unnoticed. The other checks ran.",
        "This is a fault in loaderlens, not in your loader. Please report it.",
    )
