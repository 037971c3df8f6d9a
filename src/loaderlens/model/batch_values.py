"""What the numbers of each measured batch add up to, field by field."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loaderlens.model.tables import FetchRow, Label, Table

ALL_CHANNELS = -1
UNCOUNTED = -1
LEAST_FAR = 100.0
"""No smaller magnitude is taken for far beyond the others."""
FAR_FACTOR = 16
"""A magnitude is far beyond another if it is so many times as large."""


@dataclass(frozen=True, eq=False)
class FieldValues(Table):
    """A row for each numeric field of each measured batch, and for each channel of its images.

    The columns from `count` to `squares` are those of `FieldStatistics`.
    """

    stored_as = "field_values"

    fetch: FetchRow
    field: Label  # its path; the items of a list that holds one for each sample are pooled
    dtype: Label
    channel: NDArray[np.int8]  # or ALL_CHANNELS
    ndim: NDArray[np.int8]
    count: NDArray[np.int64]
    non_finite: NDArray[np.int64]
    minimum: NDArray[np.float64]
    maximum: NDArray[np.float64]
    mean: NDArray[np.float64]
    squares: NDArray[np.float64]
    distinct: NDArray[np.int32]  # its rows in `ValueCounts`, or UNCOUNTED
    usual_peak: NDArray[np.float64]  # the largest magnitude outside its `FarRows`


@dataclass(frozen=True, eq=False)
class ValueCounts(Table):
    """How often each value came in a batch, while its field has few different ones."""

    stored_as = "value_counts"

    fetch: FetchRow
    field: Label
    value: NDArray[np.float64]
    count: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class FarRows(Table):
    """Rows of a batch's field that hold a float far beyond all those of its other rows."""

    stored_as = "far_rows"

    fetch: FetchRow
    field: Label
    position: NDArray[np.int32]
    value: NDArray[np.float64]
