"""What only live values show of default collation: its casts, and the user's entries in its map."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from loaderlens.model.collation import ChangedValue
from loaderlens.values.arrays import view
from loaderlens.values.columns import MISSING, Columns, gather_columns
from loaderlens.values.containers import kind_of, packed_items

_MAX_BATCH_FIELDS = 384
_MAX_COMPARED = 1 << 18
"""Values of one field, shared out among the samples."""
# torch documents this map but does not export it. Reached so, its module is free to move.
_FUNCTIONS: dict[Any, Any] = default_collate.__globals__.get("default_collate_fn_map", {})
_STOCK_TYPES = (torch.Tensor, np.ndarray, np.bool_, np.number, np.object_, float, int, str, bytes)


def is_mixed(column: list[Any]) -> bool:
    """Whether a field's type or dtype differs between samples."""
    if len(set(map(type, column))) > 1:
        return True
    if type(column[0]) in (torch.Tensor, np.ndarray):
        return len({value.dtype for value in column}) > 1
    if type(column[0]) is list and column[0]:
        # A list of ints in one sample and of floats in another; rare enough to judge by the ends.
        return len({(type(v[0]), type(v[-1])) for v in column if v}) > 1
    return False


def changed_values(mixed: Columns, batch: Any, values: bool) -> Iterator[ChangedValue]:
    """In each of these fields, the value that the batch has changed the most."""
    results, _ = gather_columns([batch], _MAX_BATCH_FIELDS)
    for path, column in mixed.items():
        rows = view(results[path][0]) if path in results else None
        if rows is None or not rows.ndim or len(rows) != len(column):
            continue
        share = _MAX_COMPARED // len(column) + 1
        worst, change = 0.0, None
        for position, value in enumerate(column):
            given = np.array(value) if kind_of(value) == "scalar" else view(value)
            if given is None or given.dtype == rows.dtype or given.size != rows[position].size:
                continue
            before, after = given.flat[:share], rows[position, ...].flat[:share]
            if before.dtype.kind not in "biuf" or not before.size:
                continue
            gaps = np.nan_to_num(np.abs(before.astype(float) - after.astype(float)))
            place = int(gaps.argmax())
            if gaps[place] > worst:
                texts = [str(side[place].item()) if values else None for side in (before, after)]
                worst, change = gaps[place], ChangedValue(path, position, *texts)
        if change:
            yield change


def has_user_entries() -> bool:
    return not all(map(_is_stock, _FUNCTIONS))


def registered_types(columns: Columns) -> tuple[str, ...]:
    """The samples' types that torch's look-up leads to a function of the user's."""
    if not has_user_entries():
        return ()
    values = [value for column in columns.values() for value in column if value is not MISSING]
    values += [packed_items(v)[0] for v in values if kind_of(v) == "sequence" and len(v)]
    names = set()
    for cls in set(map(type, values)):
        # As torch does: the exact type, or else the first entry that is a base of it.
        keys = [cls] if cls in _FUNCTIONS else list(_FUNCTIONS)
        key = next((key for key in keys if issubclass(cls, key)), None)
        if key is not None and not _is_stock(key):
            names.add(cls.__name__)
    return tuple(sorted(names))


def _is_stock(key: type | tuple[type, ...]) -> bool:
    known = all(cls in _STOCK_TYPES for cls in (key if isinstance(key, tuple) else (key,)))
    return known and getattr(_FUNCTIONS[key], "__module__", "") == default_collate.__module__
