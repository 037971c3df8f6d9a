"""What kind of thing a live value is, and how to look inside it without running user code."""

import array
import dataclasses
import enum
import sys
import types
from collections import UserList, deque
from collections.abc import Mapping, MutableMapping, MutableSequence, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch

from loaderlens.model.caching import cached
from loaderlens.model.structure import CONTAINERS, PLAIN_VALUES, NodeKind
from loaderlens.model.text import safe_repr

_BUILT_IN_SEQUENCES: tuple[Any, ...] = (list, tuple, deque, range, bytearray, memoryview)
_NEVER_OPENED = (type, types.ModuleType, enum.Enum, BaseException, torch.nn.Module)


class Unread:
    """Stands for a value that its container computes on access, which looking must not cause."""


UNREAD = Unread()


@cached
def classify(cls: type) -> tuple[NodeKind, tuple[str, ...]]:
    """The kind of a class's instances, and the traits that follow from the class alone."""
    if issubclass(cls, torch.Tensor):
        return "tensor", ()
    if issubclass(cls, np.ndarray):
        return "array", ("masked",) if cls.__name__ == "MaskedArray" else ()
    if issubclass(cls, str | bytes):
        return "text", ()
    if issubclass(cls, np.bool_ | np.number):
        return "scalar", ("numpy",)
    for base in (bool, int, float):
        if issubclass(cls, base):
            return "scalar", (base.__name__,)
    if cls is types.NoneType:
        return "none", ()
    if issubclass(cls, Mapping) or _is_graph(cls):
        kind: NodeKind = "mapping" if issubclass(cls, Mapping) else "object"
        return kind, ("mutable",) if issubclass(cls, MutableMapping) else ()
    if issubclass(cls, tuple):
        return ("namedtuple" if hasattr(cls, "_fields") else "sequence"), ("tuple",)
    if issubclass(cls, Sequence):
        return "sequence", ("mutable",) if issubclass(cls, MutableSequence) else ()
    if dataclasses.is_dataclass(cls):
        return "object", ("dataclass",)
    if cls is Unread:
        return "opaque", ("unread",)
    if any(base.__module__ == "PIL.Image" and base.__name__ == "Image" for base in cls.__mro__):
        return "opaque", ("image",)
    return ("object" if _holds_plain_attributes(cls) else "opaque"), ()


def entries(value: Any) -> Mapping[Any, Any]:
    """The contents of a mapping by key, or of a namedtuple or object by attribute name."""
    if type(value) is dict:
        return value
    kind, _ = classify(type(value))
    if kind == "mapping":
        return _stored_items(value)
    if kind == "namedtuple":
        return dict(zip(value._fields, tuple.__iter__(value), strict=False))
    if _is_graph(type(value)):
        return dict(value.to_dict())
    return attributes(value)


def items(value: Any) -> Sequence[Any]:
    """The contents of a sequence."""
    if type(value) in (list, tuple, range):
        return value  # type: ignore[no-any-return]
    for base in _BUILT_IN_SEQUENCES:
        if isinstance(value, base):
            return list(base.__iter__(value))
    if type(value).__module__ == "array":
        return list(value)
    if isinstance(value, UserList):
        return value.data
    stores = [held for held in attributes(value).values() if type(held) in (list, tuple)]
    length = len(value)
    matching = [store for store in stores if len(store) == length]
    return matching[0] if len(matching) == 1 else [UNREAD] * min(length, 1_000_000)


def children(value: Any, limit: int | None = None) -> list[tuple[str, Any]]:
    """Each step and child of a container, or the first few; nothing for any other value."""
    kind = kind_of(value)
    if kind == "sequence":
        return [(f"[{place}]", item) for place, item in enumerate(packed_items(value)[:limit])]
    if kind not in CONTAINERS:
        return []
    return [(step_to(kind, key), child) for key, child in islice(entries(value).items(), limit)]


def step_to(kind: NodeKind, key: Any) -> str:
    """The subscript that reaches a key of a mapping, or an attribute of anything else."""
    if kind == "mapping" or not (isinstance(key, str) and key.isidentifier()):
        return f"[{safe_repr(key, 200)}]"
    return f".{key}"


def attributes(value: Any) -> dict[str, Any]:
    """An object's stored attributes, slots included. No property or `__getattr__` runs."""
    try:
        found = dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        found = {}
    for name, slot in _slots(type(value)):
        try:
            found[name] = slot.__get__(value)
        except AttributeError:
            continue
    return found


@cached
def _slots(cls: type) -> tuple[tuple[str, Any], ...]:
    return tuple(
        (name, member)
        for base in reversed(cls.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    )


def _stored_items(mapping: Any) -> Mapping[Any, Any]:
    # A Mapping's __getitem__ may decode a file or draw a random number, so read its store.
    if isinstance(mapping, dict):
        return {key: dict.__getitem__(mapping, key) for key in _keys_of_dict(mapping)}
    if isinstance(mapping, types.MappingProxyType) or _is_from(type(mapping), "tensordict"):
        return dict(mapping.items())
    keys = list(mapping.keys())
    held = attributes(mapping)
    stores = [store for store in (*held.values(), held) if isinstance(store, dict)]
    for store in stores:
        if all(key in store for key in keys):
            return {key: store[key] for key in keys}
    return dict.fromkeys(keys, UNREAD)


def _keys_of_dict(mapping: dict[Any, Any]) -> list[Any]:
    # An OrderedDict keeps an order of its own, and a subclass may list keys that it lacks.
    return [key for key in mapping if dict.__contains__(mapping, key)]


def _is_from(cls: type, package: str) -> bool:
    return any(base.__module__.partition(".")[0] == package for base in cls.__mro__)


def _is_graph(cls: type) -> bool:
    return _is_from(cls, "torch_geometric") and hasattr(cls, "to_dict")


def _holds_plain_attributes(cls: type) -> bool:
    """Users' own record classes are opened; the machinery of Python and libraries is not."""
    if cls is types.SimpleNamespace:
        return True
    if issubclass(cls, _NEVER_OPENED) or any("__call__" in vars(base) for base in cls.__mro__):
        return False
    own = [base for base in cls.__mro__ if base.__module__ not in ("builtins", "abc", "typing")]
    packages = {base.__module__.partition(".")[0] for base in own}
    closed = packages & (sys.stdlib_module_names | {"numpy", "pandas", "torch", "pyarrow"})
    written_in_python = all("__dict__" in dir(base) or "__slots__" in vars(base) for base in own)
    return bool(own) and not closed and written_in_python and cls.__new__ is object.__new__


def kind_of(value: object) -> NodeKind:
    return classify(type(value))[0]


def traits_of(value: object) -> tuple[str, ...]:
    return classify(type(value))[1]


def packed_items(sequence: Any) -> Sequence[Any]:
    """A sequence's contents. Packed numbers stay packed: as a list they are eight times as big."""
    return sequence if type(sequence) in (bytearray, array.array) else items(sequence)


def loaded_image(value: Any) -> bool:
    """Whether this is a PIL image whose pixels can be read without decoding a file."""
    if "image" not in traits_of(value):
        return False
    held = vars(value)
    pixels = held.get("_im", held.get("im"))
    return type(pixels).__name__ == "ImagingCore" and not held.get("tile")


def holds_plain_values(sequence: Sequence[Any]) -> bool:
    """Judged by its two ends, so that a long list costs no more than a short one."""
    return len(sequence) > 0 and {kind_of(sequence[0]), kind_of(sequence[-1])} <= PLAIN_VALUES
