"""Copies of samples, deep enough that collating them leaves the user's own as they were."""

import copy
from typing import Any

import numpy as np
import torch

from loaderlens.collation.containers import children
from loaderlens.collation.live import holds_plain_values, items, kind_of, loaded_image
from loaderlens.model.structure import CONTAINERS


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
            copies[id(value)] = _twin(value) if with_data else value
        elif not (kind == "sequence" and holds_plain_values(items(value))):
            waiting += [child for _, child in children(value)]
    return copies


def _twin(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().clone().requires_grad_(value.requires_grad)
    if isinstance(value, np.ndarray):
        reversed_axes = tuple(axis for axis, stride in enumerate(value.strides) if stride < 0)
        if not reversed_axes:
            return value.copy(order="K")
        return np.flip(np.flip(value, reversed_axes).copy(), reversed_axes)
    return value.copy() if loaded_image(value) else value
