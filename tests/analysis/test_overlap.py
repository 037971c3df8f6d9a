"""The counter of repeats, against counting by hand, and the keys that it is given."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader, Subset

import loaderlens as ll
from loaderlens.analysis.identity import SampleKeys
from loaderlens.analysis.overlap import count_repeats


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3)), max_size=20))
def test_counts_agree_with_counting_by_hand(items):
    values, groups = np.array(items, dtype=np.int64).reshape(-1, 2).T
    shared = [len(set(groups[values == value])) > 1 for value in values]
    repeats = count_repeats(values, groups)
    if not any(shared):
        assert repeats is None
        return
    pairs = list(itertools.combinations(items, 2))
    within = [a[0] == b[0] for a, b in pairs if a[1] == b[1]]
    between = [a[0] == b[0] for a, b in pairs if a[1] != b[1]]
    assert repeats.is_shared.tolist() == shared
    assert repeats.rate_within == pytest.approx(np.mean(within or [0]))
    assert repeats.rate_between == pytest.approx(np.mean(between))


def test_keys_of_two_recordings_agree_on_the_samples_that_both_have():
    words = ["ant", "bee", "cat", "dog"]
    first, second = (
        SampleKeys(ll.trace(DataLoader(Subset(words, part)), sample_id=str.upper).recording)
        for part in ([0, 1, 2], [2, 3, 0])
    )
    for basis in ("name", "content", "source", "identity"):
        same = getattr(first, basis)[:, None] == getattr(second, basis)
        assert np.argwhere(same).tolist() == [[0, 2], [2, 0]], basis
    assert first.index.all() and (first.index == second.index).all()
