"""Short ways to trace a list of samples, and to run a finding's code."""

import re

from torch.utils.data import DataLoader

import loaderlens as ll
from loaderlens.analysis.analysis import Analysis
from loaderlens.rules.catalogue import COLLATION_RULES
from loaderlens.rules.engine import run_rules


def find(recording):
    return run_rules(Analysis(recording), COLLATION_RULES, strict=True)


def findings_of(dataset, trace_options=None, **loader_options):
    trace = ll.trace(DataLoader(dataset, **loader_options), **(trace_options or {}))
    return find(trace.recording)


def loud(findings):
    return [(finding.kind, finding.field) for finding in findings if finding.severity != "note"]


def only(findings, kind):
    (finding,) = [finding for finding in findings if finding.kind == kind]
    return finding


def numbers(text):
    return [int(digits) for digits in re.findall(r"\d+", text)]


def pasted(code):
    """The `collate_fn` that a user gets by pasting the code into an empty module."""
    names = {}
    exec(code, names)
    return names["collate_fn"]
