"""``Trace.stats`` and ``Trace.counts``."""

import warnings

import pandas as pd

from loaderlens.analysis.batch_values import BatchValues, MeasuredField, class_names, named_field
from loaderlens.model.recording import Recording
from loaderlens.model.statistics import (
    MAX_DISTINCT,
    MAX_DISTINCT_FLOATS,
    STATISTICS_COLUMNS,
    statistics_rows,
)
from loaderlens.model.text import safe_repr
from loaderlens.text.grammar import join, numbered


def stats_frame(values: BatchValues) -> pd.DataFrame:
    if values.missing_because:
        warnings.warn(values.missing_because, stacklevel=3)
    rows = statistics_rows({path: field.statistics for path, field in values.fields.items()})
    frame = pd.DataFrame(rows, columns=list(STATISTICS_COLUMNS))
    numbers = dict.fromkeys(("minimum", "maximum", "mean", "std"), "float64")
    return frame.astype(numbers | {"distinct": "Int64", "batches": "int64"})


def counts_series(recording: Recording, field: object, epoch: int | None) -> "pd.Series[int]":
    epochs = sorted({each.epoch for each in recording.epochs})
    if epoch is not None and epoch not in epochs:
        raise ValueError(f"There is no epoch {epoch!r}: the trace has {numbered('epoch', epochs)}.")
    values = BatchValues(recording, epoch)
    measured = require_field(values, field)
    counts = measured.statistics.counts
    if counts is None:
        limit = MAX_DISTINCT_FLOATS if measured.is_float else MAX_DISTINCT
        raise ValueError(
            f"`{measured.path or 'The batch'}` has too many different values to count: over "
            f"{limit:,} in all, or far more in each batch than it has samples. "
            "`.stats` has its range, mean and deviation."
        )
    index = pd.Index([value for value, _ in counts], name=measured.path or None)
    name = "count" if values.covers(measured) else f"count in {values.measured_on(measured)}"
    series = pd.Series([count for _, count in counts], index=index, name=name, dtype="int64")
    if named_field(values) is measured:
        series.attrs["classes"] = class_names(recording)
    return series


def require_field(values: BatchValues, field: object) -> MeasuredField:
    """By its path, or by the key, position or attribute that reaches it from the batch."""
    if values.missing_because:
        raise ValueError(values.missing_because)
    paths = [f"[{safe_repr(field, 200)}]"]
    if field is None or isinstance(field, str):
        text = (field or "").strip()
        paths = [text, *paths, f".{text}", text.replace('"', "'")]
    for path in paths:
        if path in values.fields:
            return values.fields[path]
    choices = join((repr(path or None) for path in values.fields), 16)
    raise ValueError(f"No numeric field {safe_repr(field)} was measured. There is {choices}.")
