"""Takes back what a fetch writes to data that its copy of the dataset shares with the user's."""

import heapq
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from loaderlens.run.inspection.copier import DatasetCopy
from loaderlens.values.arrays import view
from loaderlens.values.containers import attributes, kind_of
from loaderlens.values.summary import is_a

MAX_SAVED_BYTES = 256 << 20
_MAX_PIECE_BYTES = 64 << 20
_MAX_TABLES = 64
_MAX_DEPTH = 4
_MAX_ITEMS = 1000


@dataclass
class _SavedNumbers:
    value: Any
    numbers: NDArray[Any]
    saved: NDArray[Any]

    def has_changed(self) -> bool:
        return self.numbers.tobytes() != self.saved.tobytes()

    def restore(self) -> None:
        if is_a(self.value, torch.Tensor):
            self.value.detach().copy_(torch.from_numpy(self.saved))
        else:
            self.numbers[...] = self.saved


@dataclass
class _SavedContainer:
    container: Any
    saved: Any

    def has_changed(self) -> bool:
        now, before = _contents(self.container), _contents(self.saved)
        return len(now) != len(before) or any(map(operator.is_not, now, before))

    def restore(self) -> None:
        self.container.clear()
        if type(self.saved) is list:
            self.container.extend(self.saved)
        else:
            self.container.update(self.saved)


class Undo:
    """Saves each piece of shared data when a step is first seen to get it, or its index.

    So ``self.data[index] /= 255`` costs a copy of one row.
    """

    def __init__(self, copy: DatasetCopy) -> None:
        self._shared = copy.shared
        self._tables = heapq.nlargest(_MAX_TABLES, copy.tables, key=len)
        self._arrays = [numbers for table in self._tables if (numbers := view(table)) is not None]
        self._seen: dict[int, Any] = {}
        self._rows: set[int] = set()
        self._saved: list[_SavedNumbers | _SavedContainer] = []
        self._bytes_left = MAX_SAVED_BYTES

    @property
    def is_needed(self) -> bool:
        return any(saved.has_changed() for saved in self._saved)

    def keep(self, value: Any) -> None:
        if type(value) is int or is_a(value, np.integer):
            self._save_rows(int(value))
        elif id(value) in self._shared or self._is_shared_memory(value):
            self._save(value, _MAX_DEPTH)

    def restore(self) -> None:
        for saved in reversed(self._saved):
            if saved.has_changed():
                saved.restore()

    def _is_shared_memory(self, value: Any) -> bool:
        numbers = view(value) if self._arrays else None
        return numbers is not None and any(np.may_share_memory(numbers, a) for a in self._arrays)

    def _save_rows(self, row: int) -> None:
        if row not in self._rows:
            self._rows.add(row)
            for table in self._tables:
                if 0 <= row < len(table):
                    is_list = type(table) in (list, tuple)
                    self._save(table[row] if is_list else table[row : row + 1], _MAX_DEPTH)

    def _save(self, value: Any, depth: int) -> None:
        if id(value) in self._seen or depth < 0:
            return
        self._seen[id(value)] = value
        parts: list[Any] = []
        if (numbers := view(value)) is not None:
            if numbers.nbytes <= min(_MAX_PIECE_BYTES, self._bytes_left):
                self._bytes_left -= numbers.nbytes
                self._saved.append(_SavedNumbers(value, numbers, numbers.copy()))
        elif is_a(value, dict):
            self._saved.append(_SavedContainer(value, dict(dict.items(value))))
            parts = list(dict.values(value))
        elif type(value) in (list, tuple):
            parts = list(value)
            self._saved.append(_SavedContainer(value, parts))
        elif kind_of(value) == "object":
            parts = list(attributes(value).values())
            if type(value).__dictoffset__:
                self._saved.append(_SavedContainer(vars(value), dict(vars(value))))
        if len(parts) <= _MAX_ITEMS:
            for part in parts:
                self._save(part, depth - 1)


def _contents(container: Any) -> list[Any]:
    if is_a(container, dict):
        return [*dict.keys(container), *dict.values(container)]
    return list(container)
