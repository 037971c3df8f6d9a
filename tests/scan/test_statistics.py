from collections import Counter

import msgspec
import numpy as np
import pytest

from loaderlens.model.statistics import MAX_DISTINCT, FieldStatistics
from loaderlens.values.statistics import add_numbers


def measured(numbers):
    statistics = FieldStatistics()
    add_numbers(statistics, numbers, numbers.dtype.name)
    return statistics


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int64", "float16", "float32"])
def test_parts_merge_to_what_numpy_says_of_the_whole(dtype):
    numbers = np.random.default_rng(0).integers(-9, 50, 150_000).astype(dtype)
    total = FieldStatistics()
    for part in np.split(numbers, [0, 1, 70_000]):
        total.merge(measured(part))
    assert (total.minimum, total.maximum) == (numbers.min(), numbers.max())
    assert total.mean == pytest.approx(numbers.mean(dtype=np.float64))
    assert total.std == pytest.approx(numbers.std(dtype=np.float64))
    assert dict(total.counts) == Counter(numbers.tolist())
    assert msgspec.json.decode(msgspec.json.encode(total), type=FieldStatistics) == total


def test_a_small_spread_round_a_large_mean_is_kept():
    assert measured(1e9 + np.array([0.0, 1.0])).std == 0.5


def test_nan_and_infinity_are_counted_and_left_out():
    found = measured(np.array([1.0, np.nan, 3.0, -np.inf]))
    assert (found.count, found.non_finite, found.minimum, found.mean) == (2, 2, 1, 2)
    assert measured(np.array([np.nan])).minimum is None


def test_counts_are_given_up_past_their_limit():
    total = measured(np.arange(MAX_DISTINCT))
    assert total.distinct == MAX_DISTINCT
    total.merge(measured(np.array([-1])))
    assert total.distinct is None
