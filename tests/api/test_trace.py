"""What a Trace and an Explanation promise beyond their tables."""

import doctest
import importlib
import warnings

import pytest
from torch.utils.data import DataLoader

import loaderlens as ll
from loaderlens.api import explanation
from loaderlens.rules import rule
from tests.render.synthetic import synthetic


@pytest.fixture(scope="module")
def floats():
    return ll.trace(DataLoader([0.5, 1.5, 2.5, 3.5], batch_size=2))


def test_check_names_the_kind_nearest_to_an_unknown_one(floats):
    with (
        pytest.warns(UserWarning, match="'flaot64'.*'float64'") as caught,
        pytest.raises(AssertionError, match="warning float64"),
    ):
        floats.check(ignore=["flaot64"])
    assert caught[0].filename == __file__


def test_check_takes_a_known_kind_in_silence_even_if_it_has_no_example(floats):
    with warnings.catch_warnings(action="error"):
        assert floats.check(ignore=iter(["float64", "graph-offsets"])) is None


@pytest.mark.parametrize("wanted", [{"epoch": 2}, {"global_rank": 2}, {"batch": 8}])
def test_what_a_trace_lacks_is_one_error_from_every_door(wanted):
    trace, messages = ll.Trace(synthetic(epochs=2, ranks=2)), set()
    for look_up in (trace.collation, trace.plot.collation, trace.explore().select):
        with pytest.raises(IndexError) as raised:
            look_up(**wanted)
        assert isinstance(raised.value, ValueError)
        messages.add(str(raised.value))
    assert len(messages) == 1


def test_a_rule_that_crashes_costs_an_explanation_only_its_own_findings(floats, monkeypatch):
    crashing = rule()(lambda ctx: 1 / 0)
    monkeypatch.setattr(explanation, "COLLATION_RULES", (crashing, *explanation.COLLATION_RULES))
    for explained in (floats.collation(1), ll.Explanation(floats.recording, 1), ll.explain([0.5])):
        assert [finding.kind for finding in explained.findings] == ["float64", "not-traced"]


def test_the_analysis_is_kept_until_the_loop_moves_on():
    loader = ll.TracedDataLoader(range(4), batch_size=2)
    list(loader)
    first = loader.trace.analysis
    assert loader.trace.collation().analysis is first
    list(loader)
    assert [len(each.recording.epochs) for each in (first, loader.trace.analysis)] == [1, 2]


@pytest.mark.parametrize("module", ["loaderlens.api.explanation", "loaderlens.examples"])
def test_the_examples_in_the_docstrings_run(module):
    results = doctest.testmod(importlib.import_module(module))
    assert results.attempted
    assert not results.failed
