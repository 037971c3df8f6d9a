"""Copies a dataset with its transforms and its data, as far as a budget of time and memory goes."""

import argparse
import copy
import enum
import functools
import io
import multiprocessing.queues
import queue
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from loaderlens.model.caching import cached
from loaderlens.record.state.bytecode import is_library
from loaderlens.run.inspection.code import can_be_transform
from loaderlens.run.inspection.positions import Positions
from loaderlens.values.arrays import view
from loaderlens.values.containers import attributes
from loaderlens.values.summary import is_a, pandas_class

MAX_BYTES = 64 << 20
MAX_ITEMS = 20_000
"""Objects in long containers. Once so many are copied, the rest are shared."""
_SHORT = 64
_MAX_DEPTH = 40
_IMMUTABLE = frozenset({bool, int, float, complex, str, bytes, types.NoneType, range})
_MAPPINGS = (dict, OrderedDict, defaultdict, Counter)
_RECORDS = (types.SimpleNamespace, argparse.Namespace)
_QUEUES = (queue.Queue, queue.SimpleQueue, multiprocessing.queues.Queue)


class DatasetCopy:
    """A dataset that can be fetched from without changing the user's.

    Attributes
    ----------
    held
        The ids of the callables in the copy, and of the code of its functions.
    shared
        The ids of the data that was too large to copy, or could not be. See `Undo`.
    tables
        The lists, tensors and arrays whose rows are among that, if those can be written to.
    consumable
        The attributes that hold a generator or a queue, whose items only one reader can have.
    """

    def __init__(self, dataset: Any, positions: Positions, *, whole: bool = False) -> None:
        self.held: set[int] = set()
        self.shared: set[int] = set()
        self.tables: list[Any] = []
        self.consumable: list[str] = []
        self._positions = positions
        self._made: dict[int, Any] = {}
        self._bytes_left, self._items_left = MAX_BYTES, MAX_ITEMS
        if whole:
            self._bytes_left = self._items_left = sys.maxsize
        self.dataset = self.of(dataset)

    def of(self, thing: Any) -> Any:
        """Where `thing` refers to the dataset or its parts, its copy refers to their copies."""
        return self._of(thing, "", 0)

    def is_copy(self, thing: Any) -> bool:
        return id(thing) not in self.shared and any(each is thing for each in self._made.values())

    def _of(self, thing: Any, name: str, depth: int) -> Any:
        if type(thing) in _IMMUTABLE:
            return thing
        if id(thing) not in self._made:
            self._made[id(thing)] = twin = thing
            if depth < _MAX_DEPTH:
                with suppress(Exception):
                    twin = self._copy(thing, name, depth + 1)
            self._made[id(thing)] = twin
            if twin is thing:
                self.shared.add(id(thing))
            if callable(twin):
                self.held.add(id(twin))
        return self._made[id(thing)]

    def _copy(self, thing: Any, name: str, depth: int) -> Any:
        cls: Any = type(thing)
        if cls in _MAPPINGS:
            twin = self._made[id(thing)] = copy.copy(thing)
            for key, item in zip(thing, self._items([*thing.values()], name, depth), strict=True):
                twin[key] = item
            return twin
        if cls in (list, tuple):
            return cls(self._items(thing, name, depth))
        if cls in (set, deque, bytearray):
            return copy.copy(thing)
        if is_a(thing, (torch.Tensor, np.ndarray)):
            return self._array(thing)
        if pandas_class(thing):
            return thing.copy(deep=self._affords(8 * thing.size))
        if cls is types.FunctionType:
            return self._function(thing, depth)
        if cls is types.MethodType:
            self.held.add(id(getattr(thing.__func__, "__code__", None)))
            return types.MethodType(thing.__func__, self._of(thing.__self__, name, depth))
        if cls is functools.partial:
            parts = [self._of(part, name, depth) for part in (thing.func, thing.args)]
            return cls(parts[0], *parts[1], **self._of(thing.keywords, name, depth))
        if self._positions.notice_generator(thing):
            return thing
        if is_a(thing, io.IOBase):
            self._positions.notice_file(thing)
            return thing
        self._positions.notice_generators_of(thing)
        if _is_copied_by_attribute(thing):
            return self._object(thing, depth)
        return self._iterator(thing, name) if is_a(thing, (Iterator, *_QUEUES)) else thing

    def _items(self, items: Any, name: str, depth: int) -> Any:
        if len(items) <= _SHORT:
            return [self._of(item, name, depth) for item in items]
        if _is_immutable(items[0]) and _is_immutable(items[-1]):
            return items
        # Datasets and transforms are few, and a fetch is likely to change them.
        is_data = not (callable(items[0]) or is_a(items[0], Dataset))
        copies = []
        for item in items:
            if is_data and self._items_left <= 0:
                break
            made = len(self._made)
            copies.append(self._of(item, name, depth))
            self._items_left -= len(self._made) - made
        if rest := items[len(copies) :]:
            self.shared.update(map(id, rest))
            self.tables.append(items)
        return [*copies, *rest]

    def _affords(self, size: int) -> bool:
        if size > self._bytes_left:
            return False
        self._bytes_left -= size
        return True

    def _array(self, array: Any) -> Any:
        # A copy of any other would lose what makes it behave as it does.
        if type(array) is torch.Tensor:
            is_plain = array.is_cpu and array.layout is torch.strided and not array.requires_grad
            if is_plain and self._affords(array.nbytes):
                return array.clone()
        elif type(array) is np.ndarray:
            is_plain = array.flags.writeable and min(array.strides, default=0) >= 0
            if is_plain and not array.dtype.hasobject and self._affords(array.nbytes):
                return array.copy(order="K")
        numbers = view(array)
        if (
            numbers is not None
            and numbers.ndim
            and (torch.is_tensor(array) or numbers.flags.writeable)
        ):
            self.tables.append(array)
        return array

    def _function(self, function: types.FunctionType, depth: int) -> Any:
        """A lambda of the user's may have captured the dataset, or a transform."""
        self.held.add(id(function.__code__))
        if not function.__closure__ or is_library(function.__globals__.get("__name__")):
            return function
        cells = tuple(self._cell(cell, depth) for cell in function.__closure__)
        twin = types.FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__, cells
        )
        twin.__kwdefaults__ = function.__kwdefaults__
        return functools.update_wrapper(twin, function)

    def _cell(self, cell: types.CellType, depth: int) -> Any:
        if id(cell) not in self._made:
            twin = self._made[id(cell)] = types.CellType()
            twin.cell_contents = self._of(cell.cell_contents, "", depth)
        return self._made[id(cell)]

    def _object(self, thing: Any, depth: int) -> Any:
        cls: Any = type(thing)
        if hasattr(cls, "__del__"):
            cls = _without_finalizer(cls)
        # This raises for a class with a base in C, whose instances are then shared.
        twin = self._made[id(thing)] = cls() if cls in _RECORDS else object.__new__(cls)
        for name, held in attributes(thing).items():
            if isinstance(getattr(cls, name, None), types.MemberDescriptorType):
                object.__setattr__(twin, name, self._of(held, name, depth))
            else:
                vars(twin)[name] = self._of(held, name, depth)
        return twin

    def _iterator(self, iterator: Any, name: str) -> Any:
        # A copy of a `map` or a `zip` would draw from the same iterators as the original.
        if not is_a(iterator, _QUEUES):
            with suppress(Exception):
                return copy.deepcopy(iterator)
        self.consumable.append(name)
        return iterator


def _is_immutable(thing: Any) -> bool:
    if type(thing) is tuple:
        return all(type(item) in _IMMUTABLE for item in thing)
    return type(thing) in _IMMUTABLE


def _is_copied_by_attribute(thing: Any) -> bool:
    """The user's objects, and libraries' datasets and transforms; not their files or clients."""
    cls: Any = type(thing)
    if cls in _RECORDS:
        return True
    # Enums, classes and bare sentinels are told apart by identity.
    if is_a(thing, (enum.Enum, type)) or not (attributes(thing) or callable(thing)):
        return is_a(thing, Dataset)
    if not is_library(cls.__module__) or is_a(thing, Dataset):
        return True
    return callable(thing) and can_be_transform(thing) and not hasattr(cls, "__del__")


@cached
def _without_finalizer(cls: type) -> type:
    """A copy's `__del__` would close the files that it shares with the original."""
    names = {"__module__": cls.__module__, "__qualname__": cls.__qualname__, "__slots__": ()}
    metaclass: Any = type(cls)
    twin: type = metaclass(cls.__name__, (cls,), names | {"__del__": lambda self: None})
    return twin
