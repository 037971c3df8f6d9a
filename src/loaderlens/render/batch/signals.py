"""Which fields are signals, and each as a few lines."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loaderlens.values.batch_fields import BatchField

LONGEST_ROW = 32
"""A longer vector is a signal, and not a row of a table."""
_MOST_CHANNELS = 7
_SHORTEST = 8
_BINS = 120


class Signal(NamedTuple):
    """An SVG path for each channel, in a square of side 100."""

    paths: list[str]
    caption: str


def signal_reading(each: BatchField) -> str:
    """Empty unless the field is one."""
    dimensions = {len(shape) for shape in each.shapes}
    longest = max(max(shape, default=0) for shape in each.shapes)
    if dimensions == {1} and (longest > LONGEST_ROW or (each.is_float and len({*each.shapes}) > 1)):
        return "a line, in order"
    if dimensions == {2} and (each.is_float or each.arrays[0].dtype == np.int16):
        channels = max(min(shape) for shape in each.shapes)
        if 0 < channels <= _MOST_CHANNELS and longest >= _SHORTEST:
            return "a line for each channel, from the top down"
    return ""


def signal(each: BatchField, position: int, caption: str) -> Signal:
    """All samples share the field's scale. Each bin keeps its extremes, so no spike is lost."""
    array = each.rows[position]
    if array.ndim == 1:
        array = array[None]
    elif max(shape[0] for shape in each.shapes) > max(shape[1] for shape in each.shapes):
        array = array.T
    low, high = each.statistics.minimum or 0, each.statistics.maximum or 0
    paths = []
    for number, channel in enumerate(array[:_MOST_CHANNELS] if array.size else []):
        places, values = _binned(channel)
        with np.errstate(all="ignore"):
            shares = (values.astype(float) - low) / (high - low or 1)
        heights = (number + 0.95 - 0.9 * shares) * 100 / min(len(array), _MOST_CHANNELS)
        finite = np.isfinite(heights)
        starts = ~np.append(False, finite[:-1])
        points = zip(starts[finite], places[finite], heights[finite], strict=True)
        paths.append("".join(f"{'M' if new else 'L'}{x:.1f} {y:.1f}" for new, x, y in points))
    return Signal(paths, caption)


def _binned(channel: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    if len(channel) <= 2 * _BINS:
        return np.linspace(0, 100, len(channel)), channel
    starts = np.linspace(0, len(channel), _BINS, endpoint=False).astype(int)
    ends = np.minimum.reduceat(channel, starts), np.maximum.reduceat(channel, starts)
    return np.linspace(0, 100, _BINS).repeat(2), np.column_stack(ends).ravel()
