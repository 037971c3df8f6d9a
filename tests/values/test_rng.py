"""The global generators are put back as they were."""

import random

import numpy as np
import pytest
import torch

from loaderlens.values import rng


def draw():
    # The normal draws come in pairs, so a spare one is part of the state.
    return random.gauss(), np.random.normal(), torch.randn(()).item()


def test_a_saved_state_gives_the_same_draws():
    draw()
    state = rng.get_state()
    first = draw()
    rng.set_state(state)
    assert draw() == first


@pytest.mark.parametrize("seed", [0, 2**63 - 1])
def test_seeding_repeats_and_leaves_no_trace_even_after_an_error(seed):
    with rng.restored():
        expected = draw()
    with rng.seeded(seed):
        inside = draw()
    with pytest.raises(KeyError), rng.seeded(seed):
        assert draw() == inside
        raise KeyError
    assert draw() == expected != inside
