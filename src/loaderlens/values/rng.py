"""Saves, seeds and restores the global random generators."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch


class GlobalState(NamedTuple):
    """The generators of `random`, numpy and torch's CPU. A GPU's are left alone."""

    python: tuple[Any, ...]
    numpy: Any
    torch: torch.Tensor


def get_state() -> GlobalState:
    return GlobalState(random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state())


def set_state(state: GlobalState) -> None:
    random.setstate(state.python)
    np.random.set_state(state.numpy)
    torch.set_rng_state(state.torch)


@contextmanager
def restored() -> Iterator[None]:
    """Put the generators back as they were, whatever the block draws or seeds."""
    state = get_state()
    try:
        yield
    finally:
        set_state(state)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the generators, and put them back after."""
    with restored():
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        yield
