"""Recognises a batch that is built like an earlier one, in a fraction of the time of a scan."""

from operator import attrgetter
from typing import Any

import torch

from loaderlens.model.structure import MAX_ITEMS

_TENSOR = torch.Tensor
_TENSOR_MARKS = attrgetter("shape", "dtype", "layout", "requires_grad", "is_cpu")
_MAX_DEPTH = 4
_ONLY_STRINGS = {str}


class UnusualError(Exception):
    """The batch holds more than tensors, strings and whole numbers in dicts, lists and tuples."""


def signature(value: Any, tensors: list[torch.Tensor], depth: int = 0) -> object:
    """Equal only for values of equal structure. Its tensors are added to `tensors`, in order."""
    cls = type(value)
    if cls is _TENSOR:
        if value.is_nested:
            raise UnusualError
        tensors.append(value)
        return _TENSOR_MARKS(value)
    if cls is str or cls is int:
        return cls
    names: object
    if cls is dict:
        names, parts = tuple(value), value.values()
    elif cls is list or cls is tuple:
        if value and type(value[0]) is str and set(map(type, value)) == _ONLY_STRINGS:
            return cls, len(value)
        names, parts = cls, value
    else:
        raise UnusualError
    if depth == _MAX_DEPTH or len(parts) > MAX_ITEMS:
        raise UnusualError
    return names, *[signature(part, tensors, depth + 1) for part in parts]
