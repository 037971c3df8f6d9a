"""Sorts live values into kinds, and digests them, without running any of their own code."""

import ctypes
import enum
import io
import itertools
import pathlib
import random
import types
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset
from xxhash import xxh3_64_intdigest

from loaderlens.model import credentials
from loaderlens.model.caching import cached
from loaderlens.model.state import StateKind
from loaderlens.record.state.arrays import ArrayInfo, inspect_array, take_excerpt
from loaderlens.record.state.bytecode import is_library
from loaderlens.values.containers import attributes
from loaderlens.values.hashing import hash_text

CONTAINERS = ("sequence", "mapping", "set")
FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, type)
_PLAIN = (bool, int, float, complex, str, bytes, range, slice, types.NoneType, np.generic)
_SIMPLE = (*_PLAIN, enum.Enum, pathlib.PurePath, torch.dtype, torch.device, *FUNCTIONS)
_MASK = 2**64 - 1
_LONGEST_INT = 4096  # in bits; Python refuses to print very long ones
_LONGEST_SECRET = 4096
_ITEMS = 32
"""How many items of a container are read. Those of an item count against the same allowance."""
_WHOLE = 512
"""A container of plain values is read in full up to this length."""


@cached
def state_kind(cls: type) -> StateKind:
    """The kind of a class's instances."""
    by_base: tuple[tuple[Any, StateKind], ...] = (
        (_SIMPLE, "value"),
        ((torch.Tensor, np.ndarray), "array"),
        ((random.Random, np.random.RandomState, np.random.Generator, torch.Generator), "generator"),
        ((list, tuple, deque), "sequence"),
        (dict, "mapping"),
        ((set, frozenset), "set"),
        (io.IOBase, "file"),
    )
    for bases, kind in by_base:
        if issubclass(cls, bases):
            return kind
    if issubclass(cls, Dataset | types.ModuleType):
        return "object"
    modules = {base.__module__ for base in cls.__mro__}
    names = {name for base in cls.__mro__ for name in vars(base)}
    if modules & {"multiprocessing.synchronize", "_thread"} and "__enter__" in names:
        return "lock"
    channels = {"queues", "connection", "managers", "pool"}
    if modules & {"queue", "_queue", "socket", *(f"multiprocessing.{name}" for name in channels)}:
        return "channel"
    if not is_library(cls.__module__):
        return "object"
    if "__next__" in names:
        return "iterator"
    if cls.__module__ == "PIL.Image":  # pixels in memory; an image with a file is of a subclass
        return "object"
    opened = "close" in names or any(module.startswith("h5py") for module in modules)
    return "handle" if opened else "object"


def is_shared_ctype(cls: type) -> bool:
    """A `multiprocessing.Value` or `Array`, with or without its lock."""
    wrapped = any(base.__module__ == "multiprocessing.sharedctypes" for base in cls.__mro__)
    return wrapped or issubclass(cls, ctypes.Array | ctypes._SimpleCData)


def is_machinery(value: Any) -> bool:
    """A dataset, a transform or an open thing, as opposed to a record of data."""
    kind = state_kind(type(value))
    if kind in ("value", "object"):
        return callable(value) or issubclass(type(value), Dataset)
    return kind not in (*CONTAINERS, "array")


def stored_length(container: Any) -> int:
    return int(_base_of(type(container)).__len__(container))


def stored_items(container: Any, limit: int) -> list[Any]:
    """Up to `limit` items, from all over if that is cheap. A mapping gives (key, value) pairs."""
    base, length = _base_of(type(container)), stored_length(container)
    if base in (list, tuple) and length > limit:
        gaps = max(limit - 1, 1)
        return [base.__getitem__(container, step * (length - 1) // gaps) for step in range(limit)]
    items: Iterable[Any] = dict.items(container) if base is dict else base.__iter__(container)
    return list(itertools.islice(items, limit))


@cached
def _base_of(cls: type) -> Any:
    return next(b for b in (list, tuple, dict, deque, set, frozenset) if issubclass(cls, b))


def plain_text(value: Any) -> str:
    """A bounded text for a value of the kind ``value``, the same in every process."""
    cls = type(value)
    if cls in (float, bool) or (cls is int and value.bit_length() <= _LONGEST_INT):
        return repr(value)  # by far the commonest items of a container
    for base in (str, bytes):
        if issubclass(cls, base):
            plain: Any = base
            length = plain.__len__(value)
            if length <= 400:
                return str(plain.__repr__(value))
            ends = (plain.__getitem__(value, part) for part in (slice(200), slice(-200, None)))
            return f"{'…'.join(map(repr, ends))} ({length})"
    if issubclass(cls, enum.Enum):
        return f"{cls.__name__}.{attributes(value).get('_name_')}"
    if cls is types.MethodType:
        return plain_text(value.__func__)
    if cls is types.FunctionType and value.__name__ == "<lambda>":
        return f"lambda on line {value.__code__.co_firstlineno}"
    if issubclass(cls, FUNCTIONS):
        return str(value.__qualname__)
    if issubclass(cls, pathlib.PurePath):
        return repr(pathlib.PurePath.__str__(value)[-400:])
    if issubclass(cls, int) and int.bit_length(value) > _LONGEST_INT:
        return f"an int of {int.bit_length(value)} bits"
    if cls is slice:
        return f"slice({', '.join(map(plain_text, (value.start, value.stop, value.step)))})"
    if cls.__module__ in ("builtins", "numpy", "torch") and issubclass(cls, _SIMPLE):
        return str(value)
    number: Any = next((base for base in (int, float) if issubclass(cls, base)), None)
    return str(number.__repr__(value)) if number else cls.__name__


def concealed(value: Any, name: Any) -> Any:
    """The value itself, or stars if the name that holds it makes it a credential."""
    if type(name) is not str or value is None or issubclass(type(value), (bool, *FUNCTIONS)):
        return value
    if type(value) is str and credentials.is_named_secret(value[:_LONGEST_SECRET], name):
        credentials.remember(value[:_LONGEST_SECRET])
        return credentials.stars(value[:_LONGEST_SECRET])
    return credentials.HIDDEN if credentials.is_secret_name(name) else value


def digest_value(value: Any) -> int:
    """Of a value of the kind ``value``. Guesses at a password within it cannot be tested."""
    text = plain_text(value)
    names_something = "=" in text or ":" in text or "--" in text
    return hash_text(credentials.without_secrets(text) if names_something else text)


def digest_generator(generator: Any) -> int:
    """A digest of the state from which the next number follows; 0 if there is none to read."""
    cls = type(generator)
    if issubclass(cls, torch.Generator):
        if generator.device.type != "cpu":
            return 0
        return _digest_array(inspect_array(torch.Generator.get_state(generator)), 8192)
    if issubclass(cls, random.Random):
        if issubclass(cls, random.SystemRandom):
            return 0
        # The hash of a tuple of whole numbers is the same in every process.
        return hash(random.Random.getstate(generator)[1]) & _MASK
    if issubclass(cls, np.random.RandomState):
        return _digest_numpy_state(np.random.RandomState.get_state(generator, legacy=False))
    return _digest_numpy_state(generator.bit_generator.state)


def _digest_numpy_state(state: Any) -> int:
    if isinstance(state, dict):
        return hash(tuple(map(_digest_numpy_state, state.values()))) & _MASK
    return xxh3_64_intdigest(state.tobytes() if hasattr(state, "tobytes") else str(state).encode())


def _digest_array(info: ArrayInfo, most_bytes: int) -> int:
    excerpt = None if info.mapped else take_excerpt(info, most_bytes)
    return hash((*info.shape, excerpt.digest() if excerpt else 0)) & _MASK


class Contents(NamedTuple):
    """What a container holds, as far as it was read. See `StateEntry`."""

    digest: int
    item_types: int
    unordered: int
    traits: tuple[str, ...]
    cost: int


def read_container(container: Any) -> Contents:
    kind, length = state_kind(type(container)), stored_length(container)
    items = stored_items(container, _ITEMS)
    values = [pair[1] for pair in items] if kind == "mapping" else items
    kinds = {state_kind(type(value)) for value in values}
    if kinds == {"value"} and _ITEMS < length <= _WHOLE and kind != "mapping":
        items = stored_items(container, _WHOLE)
    whole = len(items) == length
    if kind == "set" and not whole:
        items = []  # Which items come first depends on each process's string hashes.

    if kind == "mapping":
        items = [(key, concealed(item, key)) for key, item in items]
    reader = _Reader()
    read = [reader.read(item, allowance=max(8, 256 // len(items))) for item in items]
    digests = [digest for digest, _ in read]
    unordered = hash((length, sum(digests))) & _MASK
    digest = unordered if kind == "set" else hash((length, *digests)) & _MASK
    item_types = hash(tuple(sorted({of_type for _, of_type in read}))) & _MASK
    traits = {
        "blank": 4 * sum(map(_is_blank, values)) >= len(values) > 0,
        "handles": reader.handles,
        "shared": reader.shared,
        "data": bool(kinds - {"value"}),
    }
    held = tuple(name for name, holds in traits.items() if holds)
    return Contents(digest, item_types, unordered if whole else 0, held, reader.cost)


def _is_blank(value: Any) -> bool:
    if state_kind(type(value)) in CONTAINERS:
        return not stored_length(value)
    return value is None or (type(value) in (bool, int, float) and value in (0, -1))


class _Reader:
    """Digests the items of one container, and notes what it meets on the way."""

    def __init__(self) -> None:
        self.cost = 0
        self.handles = False
        self.shared = False

    def read(self, value: Any, allowance: int, depth: int = 0) -> tuple[int, int]:
        """A digest of the value, and one of its types and keys alone."""
        cls = type(value)
        kind, of_type = state_kind(cls), _digest_class(cls)
        self.cost += 1
        if kind == "value":
            return digest_value(value), of_type
        if kind == "array":
            return self._read_array(value), of_type
        if is_machinery(value):
            self.handles |= kind != "object"
            return of_type, of_type
        if kind == "object":
            if is_library(cls.__module__) and cls is not types.SimpleNamespace:
                return of_type, of_type
            value, kind = attributes(value), "mapping"
        length = stored_length(value)
        if kind == "set" or depth >= 4 or not allowance:
            return length, of_type
        items = stored_items(value, min(allowance, _ITEMS))
        share = allowance // max(len(items), 1)
        if kind == "mapping":
            items = [concealed(item, key) for key, item in items]
        read = [self.read(item, share, depth + 1) for item in items]
        of_types = sorted({of_type for _, of_type in read})
        digest = hash((length, *(digest for digest, _ in read))) & _MASK
        return digest, hash((of_type, length if kind == "mapping" else 0, *of_types)) & _MASK

    def _read_array(self, array: Any) -> int:
        self.cost += 10
        info = inspect_array(array)
        self.handles |= info.mapped
        self.shared |= info.shared
        return _digest_array(info, 4096)


@cached
def _digest_class(cls: type) -> int:
    return hash_text(cls.__qualname__)
