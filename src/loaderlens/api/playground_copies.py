"""Keeps a run in the playground from leaving a mark on the user's objects or random state."""

import copy
import random
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from loaderlens.collation.containers import attributes

_CONTAINERS = (list, dict, set, deque, defaultdict, OrderedDict)
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_PLAIN = (bool, int, float, str, bytes, type(None))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, numpy and torch's CPU, and put them back after."""
    states = random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state()
    try:
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])


class Twins:
    """Copies datasets and samplers just deeply enough that counters, logs, caches and random
    generators are the copy's own. Tensors, arrays, files and other objects stay shared."""

    def __init__(self) -> None:
        self._made: dict[int, Any] = {}

    def of(self, thing: Any) -> Any:
        if id(thing) not in self._made:
            self._made[id(thing)] = self._copy(thing)
        return self._made[id(thing)]

    def _copy(self, thing: Any) -> Any:
        cls: Any = type(thing)
        if cls is torch.Generator:
            return torch.Generator(thing.device).set_state(thing.get_state())
        if cls in _GENERATORS:
            return copy.deepcopy(thing)
        if cls is list and thing and isinstance(thing[0], Dataset):
            return list(map(self.of, thing))
        if cls in _CONTAINERS:
            return copy.copy(thing)
        # A twin's __del__ would close what the two share.
        if cls in _PLAIN or hasattr(cls, "__del__") or cls.__new__ != object.__new__:
            return thing
        twin = self._made[id(thing)] = object.__new__(cls)
        for name, held in attributes(thing).items():
            object.__setattr__(twin, name, self.of(held) if self._follows(held) else held)
        return twin

    def _follows(self, held: Any) -> bool:
        own = type(held) in (*_CONTAINERS, *_GENERATORS, torch.Generator)
        return own or id(held) in self._made or issubclass(type(held), Dataset | Sampler)
