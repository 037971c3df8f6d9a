"""Far values and constant fields, beside the healthy data that resembles them."""

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import loaderlens as ll
from tests.rules.support import findings_of


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def with_value(values, places, value):
    values[places] = value
    return values


def found(*columns, batch_size=16):
    trace = ll.trace(DataLoader(TensorDataset(*columns), batch_size))
    return [finding for finding in findings_of(trace) if finding.kind == "odd-values"]


@pytest.mark.parametrize("batch_size", [1, 4, 64])
def test_far_values_name_their_samples(batch_size):
    values = with_value(with_value(noise(64, 3), 5, 1e6), 40, -1e9)
    (finding,) = found(values, batch_size=batch_size)
    assert (finding.severity, finding.field, finding.indices) == ("warning", "[0]", [5, 40])


def test_a_mark_for_missing_data_that_is_less_far_is_a_note():
    (finding,) = found(with_value(noise(64) + 20, [3, 9, 50], -999))
    assert (finding.severity, finding.indices) == ("note", [3, 9, 50])


@pytest.mark.parametrize(
    ("columns", "field"),
    [
        ((torch.zeros(40, 3, 8, 8), torch.arange(40) % 2), "[0]"),
        ((noise(40, 4), torch.zeros(40, dtype=torch.int64)), "[1]"),
        ((noise(40, 3, 8, 8), torch.zeros(40, 8, 8, dtype=torch.int64)), "[1]"),
    ],
)
def test_an_input_or_target_that_never_changes(columns, field):
    assert [(each.severity, each.field) for each in found(*columns)] == [("note", field)]


@pytest.mark.parametrize(
    "columns",
    [
        *[pytest.param([(noise(400, seed=n) * 3).exp()], id=f"lognormal {n}") for n in range(3)],
        pytest.param([noise(400) / noise(400, seed=1)], id="cauchy"),
        pytest.param([noise(64, 3) * torch.tensor([1, 1e3, 1e6])], id="units by column"),
        pytest.param([with_value(torch.zeros(64, 3), [4, 9], 5e4)], id="sparse"),
        pytest.param([with_value(torch.zeros(64, 8), [4, 9], -1e9)], id="additive mask"),
        pytest.param([with_value(noise(64), [4, 9], -100)], id="ignored targets"),
        pytest.param([with_value(torch.arange(64), 4, 10**9)], id="ids"),
        pytest.param([noise(64, 16), torch.ones(64, 16)], id="full mask"),
        pytest.param([noise(64, 16), torch.full((64,), 16000)], id="sample rate"),
        pytest.param([noise(64, 16), torch.zeros(64, 16), noise(64)], id="token types"),
    ],
)
def test_usual_values_are_quiet(columns):
    assert found(*columns) == []
