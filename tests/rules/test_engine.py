import pytest

from loaderlens.analysis.analysis import Analysis
from loaderlens.rules import Family, Kind, rule
from loaderlens.rules.catalogue import KINDS, RULES
from loaderlens.rules.engine import run_rules
from tests.render.synthetic import synthetic

ODD = Kind("odd", Family.FETCHING, "note", view="map")


@rule(ODD)
def crashes(ctx):
    raise ValueError("oops")


@rule(ODD)
def works(ctx):
    yield ctx.finding(ODD, title="Odd", message="It is odd.", rows=[5])


def test_a_crash_costs_only_that_rules_findings():
    crash, odd = run_rules(Analysis(synthetic()), [crashes, works])
    assert crash.kind == "not-traced"
    assert "crashes" in crash.message and "oops" in crash.message
    assert (odd.severity, odd.view, odd.indices, odd.batches) == ("note", "map", [5], [(0, 1)])


def test_a_strict_run_raises():
    with pytest.raises(ValueError, match="oops"):
        run_rules(Analysis(synthetic()), [crashes], strict=True)


def test_no_two_kinds_share_a_name():
    of_rules = {kind for each in RULES for kind in each.kinds}
    assert of_rules | {KINDS["odd-structure"]} == set(KINDS.values())  # only a scan reports that
