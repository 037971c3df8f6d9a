"""Copies of samples, deep enough that collating them leaves the user's own as they were."""

import copy
import random
from collections import OrderedDict, defaultdict, deque
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from loaderlens.model.structure import CONTAINERS
from loaderlens.values.containers import (
    attributes,
    children,
    holds_plain_values,
    kind_of,
    loaded_image,
    packed_items,
)

_CONTAINERS = (list, dict, set, deque, defaultdict, OrderedDict)
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


def copy_samples(samples: list[Any], *, with_data: bool) -> list[Any]:
    """New containers; and `with_data`, new tensors and arrays that collate as the old ones do.

    Default collation writes to containers at most. A custom `collate_fn` may write anywhere.
    """
    memo = _leaf_copies(samples, with_data)
    return [_copy(sample, memo) for sample in samples]


def _copy(value: Any, memo: dict[int, Any]) -> Any:
    attempt = dict(memo)
    try:
        return copy.deepcopy(value, attempt)
    except RecursionError:
        return value  # too deep for torch as well
    except Exception:
        # Something in it cannot be copied. Copy around that, as far as the containers are plain.
        if type(value) is dict:
            return {key: _copy(item, memo) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(_copy(item, memo) for item in value)
    try:
        return copy.copy(value)
    except Exception:
        return value


def _leaf_copies(samples: list[Any], with_data: bool) -> dict[int, Any]:
    """What `deepcopy` should use for each leaf, by id. Left to itself, it would refuse a tensor
    that autograd made, straighten a reversed array, and decode an image."""
    copies: dict[int, Any] = {}
    seen: dict[int, Any] = {}
    waiting = list(samples)
    while waiting:
        value = waiting.pop()
        kind = kind_of(value)
        if id(value) in seen or kind in ("scalar", "text", "none"):
            continue
        seen[id(value)] = value
        if kind not in CONTAINERS:
            copies[id(value)] = _copy_leaf(value) if with_data else value
        elif not (kind == "sequence" and holds_plain_values(packed_items(value))):
            waiting += [child for _, child in children(value)]
    return copies


def _copy_leaf(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().clone().requires_grad_(value.requires_grad)
    if isinstance(value, np.ndarray):
        reversed_axes = tuple(axis for axis, stride in enumerate(value.strides) if stride < 0)
        if not reversed_axes:
            return value.copy(order="K")
        return np.flip(np.flip(value, reversed_axes).copy(), reversed_axes)
    return value.copy() if loaded_image(value) else value


def shallow_copy(thing: Any) -> Any:
    """A new object with the same attributes, made by none of its own code; else `thing` itself."""
    cls: Any = type(thing)
    # A copy's __del__ would close what the two share.
    if hasattr(cls, "__del__") or cls.__new__ is not object.__new__:
        return thing
    copied = object.__new__(cls)
    for name, held in attributes(thing).items():
        object.__setattr__(copied, name, held)
    return copied


class ShallowCopier:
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
        copied = self._made[id(thing)] = shallow_copy(thing)
        if copied is not thing:
            for name, held in attributes(thing).items():
                if self._follows(held):
                    object.__setattr__(copied, name, self.of(held))
        return copied

    def _follows(self, held: Any) -> bool:
        own = type(held) in (*_CONTAINERS, *_GENERATORS, torch.Generator)
        return own or id(held) in self._made or issubclass(type(held), Dataset | Sampler)
