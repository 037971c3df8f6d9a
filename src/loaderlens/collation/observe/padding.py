"""Padding that only the values show: a tokenizer added it, in the dataset or in `collate_fn`."""

from typing import Any

import numpy as np

from loaderlens.collation.observe.matching import Array
from loaderlens.model.collation import Padding
from loaderlens.values.arrays import view
from loaderlens.values.containers import children

MAX_TOKENS = 1 << 16
_NARROWEST = 8
_SMALLEST_VOCABULARY = 8
_MAX_FIELDS = 8


def find_padding(batch: Any, values: bool) -> list[Padding]:
    """The first padded [rows, tokens] field of whole numbers, if any. Names play no part."""
    fields = token_fields(batch)
    masks = {path: mask for path, rows in fields.items() if (mask := as_mask(rows)) is not None}
    for path, rows in fields.items():
        if not may_be_ids(rows):
            continue
        matching = [name for name, mask in masks.items() if _hides_one_value(rows, mask)]
        real = masks[matching[0]] if matching else before_trailing_run(rows)
        if real is None:
            # These rows are full, but the mask tells of the padding in later batches.
            matching = [n for n, m in fields.items() if m.shape == rows.shape and (m == 1).all()]
            if not matching:
                continue
            real = fields[matching[0]] == 1
        return [
            Padding(
                field=path,
                value=str(rows[~real][0]) if values and not real.all() else None,
                real=int(real.sum()),
                total=real.size,
                longest=int(real.sum(axis=1).max()),
                width=real.shape[1],
                mask=matching[0] if matching else None,
            )
        ]
    return []


def token_fields(batch: Any) -> dict[str, Array]:
    found = [("", batch), *children(batch, 16)]
    found += [(path + step, v) for path, child in found[1:] for step, v in children(child, 8)]
    fields: dict[str, Array] = {}
    for path, value in found:
        array = view(value)
        if array is not None and array.ndim == 3 and array.shape[1] == 1:
            array = array[:, 0]  # a tokenizer with `return_tensors="pt"` in the dataset
        if array is not None and array.ndim == 2 and array.dtype.kind in "bi" and len(array):
            width = array.shape[1]
            if _NARROWEST <= width <= MAX_TOKENS and len(fields) < _MAX_FIELDS:
                fields[path] = array[: MAX_TOKENS // width]
    return fields


def as_mask(rows: Array) -> Array | None:
    """Which tokens are real, if each row is a run of ones with zeros on one side of it."""
    if rows.min() != 0 or rows.max() != 1:
        return None
    real = rows.astype(bool)
    ends_real = real[:, 0].all() or real[:, -1].all()
    one_run = (np.count_nonzero(real[:, 1:] != real[:, :-1], axis=1) <= 1).all()
    return real if ends_real and one_run else None


def _hides_one_value(rows: Array, real: Array) -> bool:
    return rows.shape == real.shape and not np.ptp(rows[~real])


def before_trailing_run(rows: Array) -> Array | None:
    """Without a mask: one value ends most rows, in runs of several lengths, and is nowhere else."""
    ends = np.sort(rows[:, -1])
    real: Array = rows != ends[len(ends) // 2]
    lengths = real.sum(axis=1)
    at_the_end = np.array_equal(real, np.arange(rows.shape[1]) < lengths[:, None])
    return real if at_the_end and lengths.min() > 0 and np.ptp(lengths) > 1 else None


def may_be_ids(rows: Array) -> bool:
    return bool(rows.min() >= 0 and rows.max() >= _SMALLEST_VOCABULARY)
