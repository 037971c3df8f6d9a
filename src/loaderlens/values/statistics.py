"""Measures the numbers of an array, in parts small enough to stay in the processor's cache."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.statistics import MAX_DISTINCT, MAX_DISTINCT_FLOATS, FieldStatistics

_PART = 1 << 16


def add_numbers(statistics: FieldStatistics, numbers: NDArray[Any], dtype: str) -> None:
    """Add an array of bools, integers or floats, as `arrays.view` gives it. It is only read.

    `dtype` is the name that the user knows. The caller counts `statistics.batches`.
    """
    if dtype not in statistics.dtypes:
        statistics.merge(FieldStatistics(dtypes=(dtype,)))
    flat = numbers.ravel(order="K")
    if flat.dtype.kind == "b":
        flat = flat.view(np.uint8)
    with np.errstate(all="ignore"):
        if flat.dtype == np.uint8 and flat.size:
            statistics.merge(_measure_bytes(flat))
            return
        for start in range(0, flat.size, _PART):
            part = flat[start : start + _PART]
            statistics.merge(_measure(part, with_counts=statistics.counts is not None))


def _measure(part: NDArray[Any], *, with_counts: bool) -> FieldStatistics:
    size = part.size
    if part.dtype == np.float16:  # numpy is slow on these, and may sort them wrongly
        part = part.astype(np.float32)
    minimum, maximum = part.min().item(), part.max().item()
    if not (math.isfinite(minimum) and math.isfinite(maximum)):
        part = part[np.isfinite(part)]
        if not part.size:
            return FieldStatistics(non_finite=size)
        minimum, maximum = part.min().item(), part.max().item()
    centred = part.astype(np.float64)
    mean = float(centred.sum()) / part.size
    centred -= mean
    return FieldStatistics(
        count=part.size,
        non_finite=size - part.size,
        minimum=minimum,
        maximum=maximum,
        mean=mean,
        squares=float(np.einsum("i,i->", centred, centred)),  # `dot` would start BLAS's threads
        counts=_count_values(part, minimum, maximum) if with_counts else None,
    )


def _count_values(
    part: NDArray[Any], minimum: Any, maximum: Any
) -> tuple[tuple[Any, int], ...] | None:
    if part.dtype.kind == "i" and maximum - minimum < _PART:  # labels and masks need no sorting
        histogram = np.bincount(np.subtract(part, minimum, dtype=np.int64))
        offsets = np.flatnonzero(histogram)
        values, counts = offsets + minimum, histogram[offsets]
    else:
        values, counts = np.unique(part, return_counts=True)
    limit = MAX_DISTINCT_FLOATS if part.dtype.kind == "f" else MAX_DISTINCT
    if len(values) > limit:
        return None
    return tuple(zip(values.tolist(), counts.tolist(), strict=True))


def _measure_bytes(flat: NDArray[np.uint8]) -> FieldStatistics:
    """Pixels and masks: one pass for a histogram, from which all else follows."""
    histogram = np.zeros(256, np.int64)
    for start in range(0, flat.size, _PART):
        histogram += np.bincount(flat[start : start + _PART], minlength=256)
    values = np.flatnonzero(histogram)
    counts = histogram[values]
    mean = float((values * counts).sum()) / flat.size
    return FieldStatistics(
        count=flat.size,
        minimum=int(values[0]),
        maximum=int(values[-1]),
        mean=mean,
        squares=float(((values - mean) ** 2 * counts).sum()),
        counts=tuple(zip(values.tolist(), counts.tolist(), strict=True)),
    )
