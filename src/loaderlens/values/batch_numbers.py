"""Finds the numeric fields of a batch, their channels, and the rows that stand out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.batch_values import FAR_FACTOR, LEAST_FAR
from loaderlens.model.structure import EVERY, MAX_DEPTH, MAX_ITEMS
from loaderlens.values.arrays import no_torch_function, view
from loaderlens.values.containers import children, kind_of, packed_items

MAX_FIELDS = 64
_MAX_VISITS = 1 << 14
_PLAIN_NUMBERS = {bool, int, float}
_MOST_AT_TOP = 8
_MOST_CHANNELS = 4
_SMALLEST_SIDE = 5


@dataclass
class Numbers:
    """One field's arrays, which are views of the batch. There are several if a list was pooled."""

    dtype: str
    arrays: list[NDArray[Any]] = field(default_factory=list)
    size: int = 0


def numeric_fields(batch: Any, kept_samples: Sequence[Any] = ()) -> dict[str, Numbers]:
    """By path. `kept_samples` are those that a custom `collate_fn` may have left in lists."""
    walk = _Walk(kept_samples)
    walk.visit(batch, "", 0)
    # Part of a field would give wrong statistics, which is worse than none.
    return {path: numbers for path, numbers in walk.fields.items() if walk.is_whole(path)}


class _Walk:
    def __init__(self, samples: Sequence[Any]) -> None:
        self.fields: dict[str, Numbers] = {}
        self._samples = samples
        self._visits = 0
        self._cut: list[str] = []

    def is_whole(self, path: str) -> bool:
        return not path.startswith(tuple(self._cut))

    def visit(self, value: Any, path: str, depth: int) -> None:
        self._visits += 1
        kind = kind_of(value)
        if kind == "tensor":
            with no_torch_function():
                dtype = str(value.dtype).removeprefix("torch.")
            self._add(path, view(value), dtype)
        elif kind == "array":
            self._add(path, view(value))
        elif kind == "scalar":
            if type(value) in _PLAIN_NUMBERS or type(value).__module__ == "numpy":
                self._add(path, np.asarray(value))
        elif depth >= MAX_DEPTH:
            return
        elif kind == "sequence" and self._is_collection(items := packed_items(value), depth):
            self._pool(items, path, depth)
        else:
            for step, child in children(value, MAX_FIELDS):
                self.visit(child, path + step, depth + 1)

    def _is_collection(self, items: Sequence[Any], depth: int) -> bool:
        if len(items) > MAX_ITEMS:
            return True
        if not self._samples or len(items) != len(self._samples):
            return False
        # At the top, a pair of fields must not pass for a batch of two samples.
        return depth > 0 or items[0] is self._samples[0] or len(items) > _MOST_AT_TOP

    def _pool(self, items: Sequence[Any], path: str, depth: int) -> None:
        types = set(map(type, items))
        if types <= _PLAIN_NUMBERS:
            self._add(path + EVERY, np.array(items))
        elif types != {str}:
            for item in items:
                if self._visits > _MAX_VISITS:
                    self._cut.append(path + EVERY)
                    return
                self.visit(item, path + EVERY, depth + 1)

    def _add(self, path: str, array: NDArray[Any] | None, dtype: str = "") -> None:
        if array is None or array.dtype.kind not in "biuf":
            return
        if path in self.fields or len(self.fields) < MAX_FIELDS:
            numbers = self.fields.setdefault(path, Numbers(dtype or array.dtype.name))
            numbers.arrays.append(array)
            numbers.size += array.size


def channels_of(array: NDArray[Any], *, stacked: bool) -> list[NDArray[Any]]:
    """Each channel of an image, or of `stacked` ones, whether first or last. Else nothing."""
    if array.ndim != (4 if stacked else 3) or array.dtype.kind not in "fu":
        return []
    first, middle, last = array.shape[-3:]
    if 1 < first <= _MOST_CHANNELS and min(middle, last) >= _SMALLEST_SIDE:
        return list(np.moveaxis(array, -3, 0))
    if 1 < last <= _MOST_CHANNELS and min(first, middle) >= _SMALLEST_SIDE:
        return list(np.moveaxis(array, -1, 0))
    return []


def far_rows(array: NDArray[Any]) -> tuple[list[tuple[int, float]], float]:
    """The few rows whose peaks a wide gap parts from the rest, and the largest peak of the rest."""
    axes = tuple(range(1, array.ndim))
    low, high = array.min(axis=axes).astype(float), array.max(axis=axes).astype(float)
    extremes = np.where(-low > high, low, high)
    order = np.argsort(-np.abs(extremes))
    peaks = np.append(np.abs(extremes[order]), 0)
    few = max(len(order) // 4, 1)
    above, below = peaks[:few], peaks[1 : few + 1]
    gaps = np.flatnonzero((above >= LEAST_FAR) & (above / FAR_FACTOR >= below))
    count = int(gaps[-1]) + 1 if len(gaps) else 0
    return [(row, float(extremes[row])) for row in order[:count].tolist()], float(peaks[count])
