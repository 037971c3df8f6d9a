"""What is set side by side of one field in several loaders."""

import numpy as np

from loaderlens.analysis.batch_values import MeasuredField
from loaderlens.model.recording import Recording
from loaderlens.model.value_summary import number_text

_MOST_CHANNELS = 4


def shape_of(recording: Recording, path: str) -> tuple[int, ...] | None:
    """In the first batch that was delivered."""
    fetches = recording.fetches
    for layout in fetches.layout[np.flatnonzero(fetches.delivered)[:1]].tolist():
        if node := recording.layouts.node(layout):
            return next((leaf.shape for place, leaf in node.leaves() if place == path), None)
    return None


def channels_of(recording: Recording, path: str) -> int | None:
    """Of a batch of images, with the channels first or last."""
    shape = shape_of(recording, path) or ()
    few = [size for size in shape[1:] if size <= _MOST_CHANNELS]
    return few[0] if len(shape) == 4 and len(few) == 1 else None


def range_text(field: MeasuredField) -> str:
    low, high = field.statistics.minimum, field.statistics.maximum
    if low is None or high is None:
        return "no finite numbers"
    return f"{number_text(low)} to {number_text(high)}"
