"""The entries that the user added to torch's `default_collate_fn_map`."""

from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from loaderlens.values.columns import MISSING, Columns
from loaderlens.values.containers import kind_of, packed_items

# torch documents this map but does not export it. Reached so, its module is free to move.
_FUNCTIONS: dict[Any, Any] = default_collate.__globals__.get("default_collate_fn_map", {})
_STOCK_TYPES = (torch.Tensor, np.ndarray, np.bool_, np.number, np.object_, float, int, str, bytes)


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
