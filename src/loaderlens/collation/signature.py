"""Recognises a batch that is built like an earlier one, in a fraction of the time of a scan."""

from operator import attrgetter, countOf
from typing import Any

import torch

from loaderlens.model.structure import MAX_ITEMS

_TENSOR = torch.Tensor
_TENSOR_MARKS = attrgetter("shape", "dtype", "layout", "requires_grad", "is_cpu")
_MAX_DEPTH = 4


class UnusualError(Exception):
    """The batch holds more than tensors, strings and whole numbers in dicts, lists and tuples."""


def signature(value: Any, tensors: list[torch.Tensor], depth: int = 0) -> object:
    """Equal only for values of equal structure. Its tensors are added to `tensors`, in order.

    A nested tensor, which has no shape, gives a RuntimeError.
    """
    cls = type(value)
    if cls is dict:
        marks: list[object] = [tuple(value)]
        parts = value.values()
    elif cls is list or cls is tuple:
        if value and type(value[0]) is str and countOf(map(type, value), str) == len(value):
            return cls, len(value)
        marks, parts = [cls], value
    elif cls is _TENSOR:
        tensors.append(value)
        return _TENSOR_MARKS(value)
    elif cls is str or cls is int:
        return cls
    else:
        raise UnusualError
    if depth == _MAX_DEPTH or len(parts) > MAX_ITEMS:
        raise UnusualError
    for part in parts:
        if type(part) is _TENSOR:  # the usual case, which is spared a call
            tensors.append(part)
            marks.append(_TENSOR_MARKS(part))
        else:
            marks.append(signature(part, tensors, depth + 1))
    return tuple(marks)
