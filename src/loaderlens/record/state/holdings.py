"""Estimates the size of a dataset's containers, without running the user's code."""

import gc
import mmap
import sys
from collections import Counter, deque
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch

from loaderlens.model.memory import MEGABYTE
from loaderlens.model.state import without_keys
from loaderlens.record.state.digests import CONTAINERS, state_kind, stored_items, stored_length
from loaderlens.record.state.snapshot import held_values
from loaderlens.values.attributes import attributes

_MOST_HOLDINGS = 8
_ITEMS, _ITEMS_WITHIN, _DEPTH = 16, 4, 3


class Holding(NamedTuple):
    """A row of `Holdings`."""

    attribute: str
    item_type: str
    is_cache: bool
    entries: int
    total_bytes: int
    object_bytes: int


def holdings_of(dataset: Any, collate_fn: Any, *, least_length: int = 1) -> list[Holding]:
    """Those of a megabyte or more, largest first."""
    found = {}
    for path, value in held_values(dataset, collate_fn).items():
        with suppress(RuntimeError, IndexError):  # another thread is changing it
            length, items = _some_items(value, _ITEMS)
            if length >= least_length and id(value) not in found:
                total, objects = length * np.mean([_size(item, _DEPTH) for item in items], axis=0)
                keyed = issubclass(type(value), dict)
                names = Counter(type(item[1] if keyed else item).__name__ for item in items)
                is_cache = keyed or (type(value) is deque and value.maxlen is not None)
                item_type = names.most_common(1)[0][0]
                found[id(value)] = Holding(
                    without_keys(path), item_type, is_cache, length, int(total), int(objects)
                )
    large = [each for each in found.values() if each.total_bytes >= MEGABYTE]
    return sorted(large, key=lambda each: -each.total_bytes)[:_MOST_HOLDINGS]


def _some_items(value: Any, most: int) -> tuple[int, list[Any]]:
    """How many Python objects it holds, and a few of them."""
    cls = type(value)
    if state_kind(cls) in CONTAINERS:
        return stored_length(value), stored_items(value, most)
    if cls is np.ndarray and value.dtype == object and value.size:
        return value.size, list(value.flat[np.linspace(0, value.size - 1, most, dtype=int)])
    if cls.__module__.partition(".")[0] == "pandas" and cls.__name__ in ("DataFrame", "Series"):
        blocks = [getattr(block.values, "_ndarray", block.values) for block in value._mgr.blocks]
        parts = [_some_items(block, most) for block in blocks]
        return sum(length for length, _ in parts), [item for _, items in parts for item in items]
    return 0, []


def _size(value: Any, depth: int) -> tuple[float, float]:
    """All of its bytes, and those on the pages that reading it writes a reference count to."""
    cls = type(value)
    if value is None or callable(value):
        return 0, 0
    own = sys.getsizeof(value) if cls.__module__ == "builtins" else cls.__basicsize__
    objects = min(own, mmap.PAGESIZE)
    if cls is np.ndarray or (cls is torch.Tensor and value.layout is torch.strided):
        return own + value.nbytes, objects
    if cls.__module__.startswith("PIL.") and (size := attributes(value).get("_size")):
        return own + 4 * size[0] * size[1], objects
    length, items = _some_items(value, _ITEMS_WITHIN)
    if state_kind(cls) == "object":
        items = gc.get_referents(value)[:_ITEMS]
        length = len(items)
    if not (depth and items):
        return own, objects
    sizes = [_size(item, depth - 1) for item in items]
    scale = length / len(items)
    return own + scale * sum(s[0] for s in sizes), objects + scale * sum(s[1] for s in sizes)
