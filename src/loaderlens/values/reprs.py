"""Text for indices, keys and constants, written without calling a `__repr__` of the user's."""

import enum
import sys
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

from loaderlens.model.caching import cached
from loaderlens.model.text import safe_repr
from loaderlens.values.attributes import attributes

_MOST_DEPTH = 8
_MOST_ITEMS = 4096
_PLAIN: dict[type, Any] = {int: int.__index__, float: float.__float__, str: str.__str__}
_TRUSTED = sys.stdlib_module_names | {"numpy", "torch", "pandas"}


class _Spelled:
    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def without_own_code(value: Any, depth: int = 0) -> Any:
    """The value, or one that prints like it, in which nothing is of a class of the user's."""
    cls = type(value)
    if cls in _PLAIN or value is None or cls in (bool, bytes, range, np.ndarray, torch.Tensor):
        return value
    if depth >= _MOST_DEPTH:
        return _Spelled("…")
    for base, plain in _PLAIN.items():
        if issubclass(cls, base) and not issubclass(cls, np.generic):
            return plain(value)
    if issubclass(cls, list | tuple):
        kind: Any = list if issubclass(cls, list) else tuple
        stored = kind.__getitem__(value, slice(_MOST_ITEMS))
        return kind(without_own_code(item, depth + 1) for item in stored)
    if issubclass(cls, dict):
        pairs = (without_own_code(pair, depth + 1) for pair in dict.items(value))
        return _Spelled("{" + ", ".join(f"{key!r}: {item!r}" for key, item in pairs) + "}")
    if _is_trusted(cls):
        return value
    if issubclass(cls, PurePath):
        return PurePath.__str__(value)
    held = attributes(value)
    if issubclass(cls, enum.Enum):
        shown = without_own_code(held.get("_value_"), depth + 1)
        return _Spelled(f"<{cls.__name__}.{held.get('_name_')}: {shown!r}>")
    fields = [f"{name}={without_own_code(item, depth + 1)!r}" for name, item in held.items()]
    return _Spelled(f"{cls.__qualname__}({', '.join(fields)})")


def stored_repr(value: Any, limit: int) -> str:
    """`repr` where Python or a numeric library wrote it, and else its like."""
    return safe_repr(value if _prints_itself(type(value)) else without_own_code(value), limit)


@cached
def _is_trusted(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in _TRUSTED


@cached
def _prints_itself(cls: type) -> bool:
    if issubclass(cls, enum.Enum | PurePath) or hasattr(cls, "_fields"):
        written_in = getattr(cls.__repr__, "__module__", "")
        return written_in.partition(".")[0] in _TRUSTED
    return _is_trusted(cls) and not issubclass(cls, tuple)
