"""Takes back what a fetch writes to data that its copy of the dataset shares with the user's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from loaderlens.run.inspection.copier import MAX_BYTES, DatasetCopy
from loaderlens.values.arrays import view
from loaderlens.values.containers import attributes, kind_of
from loaderlens.values.summary import is_a

_MAX_DEPTH = 4
_MAX_ITEMS = 1000


class Undo:
    """Saves each piece of shared data when a step is first seen to get it.

    So ``row = self.data[index]`` and then ``row /= 255`` costs a copy of one row.
    """

    def __init__(self, copy: DatasetCopy) -> None:
        self._shared = copy.shared
        self._arrays = [numbers for array in copy.arrays if (numbers := view(array)) is not None]
        self._seen: dict[int, Any] = {}
        self._steps: list[Callable[[], None]] = []

    @property
    def is_needed(self) -> bool:
        return bool(self._steps)

    def keep(self, value: Any) -> None:
        if id(value) in self._shared or self._is_shared_memory(value):
            self._save(value, _MAX_DEPTH)

    def restore(self) -> None:
        while self._steps:
            self._steps.pop()()

    def _is_shared_memory(self, value: Any) -> bool:
        numbers = view(value) if self._arrays else None
        return numbers is not None and any(np.may_share_memory(numbers, a) for a in self._arrays)

    def _save(self, value: Any, depth: int) -> None:
        if id(value) in self._seen or depth < 0:
            return
        self._seen[id(value)] = value
        parts: list[Any] = []
        if (numbers := view(value)) is not None:
            if numbers.nbytes <= MAX_BYTES:
                self._steps.append(partial(_restore_numbers, value, numbers, numbers.copy()))
        elif is_a(value, dict):
            self._steps.append(partial(_restore_dict, value, dict(dict.items(value))))
            parts = list(dict.values(value))
        elif type(value) in (list, tuple):
            if type(value) is list:
                self._steps.append(partial(value.__setitem__, slice(None), list(value)))
            parts = list(value)
        elif kind_of(value) == "object":
            parts = list(attributes(value).values())
            if hasattr(type(value), "__weakref__"):  # it has a `__dict__` too
                self._steps.append(partial(_restore_dict, vars(value), dict(vars(value))))
        if len(parts) <= _MAX_ITEMS:
            for part in parts:
                self._save(part, depth - 1)


def _restore_numbers(value: Any, numbers: Any, saved: Any) -> None:
    if numbers.tobytes() == saved.tobytes():
        return
    if is_a(value, torch.Tensor):
        value.detach().copy_(torch.from_numpy(saved).reshape(value.shape))
    else:
        numbers[...] = saved


def _restore_dict(mapping: dict[Any, Any], saved: dict[Any, Any]) -> None:
    for key in [key for key in mapping if key not in saved]:
        del mapping[key]
    for key, item in saved.items():
        if key not in mapping or dict.__getitem__(mapping, key) is not item:
            mapping[key] = item
