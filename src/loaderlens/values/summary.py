"""Describes any live value in bounded time, without running the user's code."""

import enum
import os
import types
from collections import OrderedDict, UserDict, UserList, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray
from torch.utils.data import DataLoader, Dataset

from loaderlens.model.credentials import is_secret, is_secret_name, without_remembered
from loaderlens.model.text import clip
from loaderlens.model.value_summary import Sort, ValueSummary
from loaderlens.values.arrays import has_values, plain_torch, view
from loaderlens.values.containers import attributes, kind_of, loaded_image, traits_of

MAX_CHILDREN = 12
MAX_KEYS = 40
MAX_DISTINCT = 24
MAX_TEXT = 300
MAX_NUMBERS = 1 << 22
"""Of a larger tensor, only evenly spaced slices are measured."""
_MAX_VISITS = 100
_SEQUENCES: tuple[Any, ...] = (list, tuple, deque, set, frozenset, range)


def summarize(value: Any, *, values: bool = True, name: str = "", depth: int = 2) -> ValueSummary:
    """What `value` is. Never raises.

    `name` is what the value is held under, and keeps a password out. `depth` is how many levels
    of containers are opened. With ``values=False`` only types, sizes and keys are kept.
    """
    return _Summarizer(values).summary(value, name, depth)


def is_a(value: Any, classes: Any) -> bool:
    """`isinstance` would read `__class__`, which a proxy computes."""
    return issubclass(type(value), classes)


def stored_mapping(value: Any) -> dict[Any, Any] | None:
    """The dict that holds a mapping's items. Read it through `dict`'s own methods."""
    if is_a(value, UserDict):
        value = attributes(value).get("data")
    return value if is_a(value, dict) else None


def stored_items(mapping: dict[Any, Any]) -> Iterable[tuple[Any, Any]]:
    base: Any = OrderedDict if is_a(mapping, OrderedDict) else dict
    pairs: Iterable[tuple[Any, Any]] = base.items(mapping)
    return pairs


def key_text(key: Any) -> str:
    if is_a(key, str):
        text = str.__getitem__(key, slice(80))
        return "…" if is_secret(text) else repr(text)
    if is_a(key, (int, float, np.number, np.bool_)):
        return _number_text(key)
    return "None" if key is None else f"<{type(key).__name__}>"


def pandas_class(value: Any) -> Any:
    """pandas' own DataFrame, Series or Index class, if the value is one."""
    for base in type(value).__mro__:
        if base.__name__ in ("DataFrame", "Series", "Index"):
            return base if base.__module__.partition(".")[0] == "pandas" else None
    return None


def _sort_of(value: Any) -> Sort:
    kinds: tuple[tuple[Any, Sort], ...] = (
        (torch.Tensor, "tensor"),
        (np.ndarray, "array"),
        (enum.Enum, "other"),
        ((int, float, np.number, np.bool_), "number"),
        ((str, bytes), "text"),
        (PurePath, "path"),
        (types.NoneType, "none"),
        (torch.nn.Module, "module"),
        (DataLoader, "loader"),
        (Dataset, "dataset"),
        ((*_SEQUENCES, UserList), "sequence"),
        (Mapping, "mapping"),
    )
    for classes, sort in kinds:
        if is_a(value, classes):
            return sort
    if base := pandas_class(value):
        return "dataframe" if base.__name__ == "DataFrame" else "series"
    return "image" if "image" in traits_of(value) else "other"


def _number_text(number: Any) -> str:
    if is_a(number, np.generic):
        number = np.generic.item(number)
    if is_a(number, bool):
        return str(number)
    if is_a(number, int):
        bits = int.bit_length(number)
        return int.__repr__(number) if bits < 100 else f"{bits}-bit int"
    return float.__repr__(number) if is_a(number, float) else type(number).__name__


def _thinned(numbers: Any) -> Any:
    """Every second slice along the longest axis, until few enough numbers are left."""
    while np.prod(numbers.shape) > MAX_NUMBERS:
        axis = int(np.argmax(numbers.shape))
        numbers = numbers[(*[slice(None)] * axis, slice(None, None, 2))]
    return numbers


def _measures(whole: NDArray[Any], count: int | None = None) -> dict[str, Any]:
    numbers = _thinned(whole)
    found: dict[str, Any] = {"sampled": numbers.size < (count or whole.size)}
    if numbers.dtype.kind == "b":
        numbers = numbers.view(np.uint8)
    if numbers.dtype.kind == "f" and not (finite := np.isfinite(numbers)).all():
        found["non_finite"] = int(numbers.size - finite.sum())
        numbers = numbers[finite]
    if numbers.size == 0:
        return found
    plain = float if numbers.dtype.kind == "f" else int
    found.update(minimum=plain(numbers.min()), maximum=plain(numbers.max()))
    spread = numbers.flat[:: max(1, numbers.size // 1024) | 1]
    if np.unique(spread).size <= MAX_DISTINCT >= (distinct := np.unique(numbers)).size:
        found["distinct"] = tuple(map(plain, distinct))
    return found


class _Summarizer:
    def __init__(self, values: bool) -> None:
        self.values = values
        self.visits = 0

    def summary(self, value: Any, name: str, depth: int) -> ValueSummary:
        self.visits += 1
        bare = ValueSummary(clip(type(value).__name__, 120))
        try:
            bare = replace(bare, sort=_sort_of(value))
            return replace(bare, **self.details(value, bare.sort, name, depth))
        except Exception:
            return bare

    def details(self, value: Any, sort: Sort, name: str, depth: int) -> dict[str, Any]:
        match sort:
            case "tensor":
                with plain_torch():
                    return self.tensor(value)
            case "array":
                return self.array(np.ndarray.view(value, np.ndarray))
            case "image":
                return self.image(value)
            case "number":
                return self.number(value, name)
            case "text" | "path":
                return self.text(value, name)
            case "sequence":
                return self.sequence(value, name, depth)
            case "mapping":
                return self.mapping(value, name, depth)
            case "dataframe" | "series":
                return self.table(value)
            case "module":
                held = attributes(value)
                weights = {**held["_parameters"], **held["_buffers"]}.items()
                parts = [(f".{key}", weight) for key, weight in weights if weight is not None]
                return {"children": _Summarizer(values=False).children(parts, name, depth)}
            case "other":
                return self.other(value, name, depth)
        return {}

    def children(
        self, parts: Iterable[tuple[str, Any]], name: str, depth: int
    ) -> dict[str, ValueSummary]:
        return {
            step: self.summary(part, name + step, depth - 1)
            for step, part in islice(parts, MAX_CHILDREN if depth > 0 else 0)
            if self.visits < _MAX_VISITS
        }

    def tensor(self, tensor: torch.Tensor) -> dict[str, Any]:
        dtype = str(tensor.dtype).removeprefix("torch.")
        found: dict[str, Any] = {"dtype": dtype, "device": str(tensor.device)}
        # A nested tensor has no shape, and a GPU that has hit an assertion gives no numbers.
        with suppress(Exception):
            found["shape"] = tuple(map(int, tensor.shape))
            if self.values and has_values(tensor):
                numbers = view(tensor)
                if numbers is None and not tensor.is_complex():
                    part = _thinned(tensor.detach()).cpu()
                    numbers = view(part.float() if part.is_floating_point() else part)
                if numbers is not None:
                    found.update(_measures(numbers, tensor.numel()))
        return found

    def array(self, array: NDArray[Any]) -> dict[str, Any]:
        found = {"dtype": str(array.dtype), "shape": array.shape}
        return found | _measures(array) if self.values and array.dtype.kind in "biuf" else found

    def image(self, image: Any) -> dict[str, Any]:
        held = attributes(image)
        found = {"mode": held.get("_mode", held.get("mode", "")), "size": tuple(held["_size"])}
        is_pils = type(image).__module__.startswith("PIL.")
        width, height = held["_size"]
        if self.values and is_pils and loaded_image(image) and width * height <= MAX_NUMBERS:
            found.update(_measures(np.asarray(image)))
        return found

    def number(self, number: Any, name: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if is_a(number, np.generic):
            found["dtype"] = str(np.dtype(type(number)))
            number = np.generic.item(number)
        if not self.values or is_secret_name(name):
            return found | {"withheld": True}
        found["text"] = _number_text(number)
        if type(number) in (int, float) and abs(number) < 1 << 63:
            found.update(minimum=number, maximum=number)
        return found

    def text(self, value: Any, name: str) -> dict[str, Any]:
        found = {}
        if is_a(value, PurePath):
            start = PurePath.__str__(value)[: 4 * MAX_TEXT]
        elif is_a(value, bytes):
            found["length"] = bytes.__len__(value)
            start = repr(bytes.__getitem__(value, slice(MAX_TEXT)))[2:-1]
        else:
            found["length"] = str.__len__(value)
            start = str.__getitem__(value, slice(4 * MAX_TEXT))
        if not self.values or is_secret(start, name):
            return found | {"withheld": True}
        return found | {"text": clip(without_remembered(start), MAX_TEXT)}

    def sequence(self, value: Any, name: str, depth: int) -> dict[str, Any]:
        if is_a(value, UserList):
            value = attributes(value)["data"]
        base = next(base for base in _SEQUENCES if is_a(value, base))
        length = base.__len__(value)
        is_named = base is tuple and "_fields" in dir(type(value))
        steps = [f".{field}" for field in type(value)._fields] if is_named else []
        steps = steps or [f"[{position}]" for position in range(MAX_CHILDREN)]
        parts = zip(steps, base.__iter__(value), strict=False)
        found = {"length": length, "children": self.children(parts, name, depth)}
        head = list(islice(base.__iter__(value), 4096))
        if self.values and head and all(type(item) in (int, float) for item in head):
            numbers = np.array(head)
            if numbers.dtype.kind in "iuf" and not is_secret_name(name):
                found.update(_measures(numbers, length))
        return found

    def mapping(self, value: Any, name: str, depth: int) -> dict[str, Any]:
        store = None if value is os.environ else stored_mapping(value)
        if store is None:
            return {}
        length = dict.__len__(store)
        pairs = [(key_text(key), item) for key, item in islice(stored_items(store), MAX_KEYS)]
        if not self.values and length > MAX_KEYS:
            pairs = []  # So many keys are the data itself, and not its structure.
        parts = [(f"[{key}]", item) for key, item in pairs]
        keys = tuple(key for key, _ in pairs)
        return {"length": length, "keys": keys, "children": self.children(parts, name, depth)}

    def table(self, table: Any) -> dict[str, Any]:
        base = pandas_class(table)
        length = int(table.size) if base.__name__ == "Index" else len(table.index)
        found: dict[str, Any] = {"length": length}
        if base.__name__ != "Index":
            found["children"] = {".index": self.summary(table.index, "", 0)}
        if base.__name__ == "DataFrame":
            keys = tuple(map(key_text, table.columns[:MAX_KEYS]))
            return found | {"shape": (length, len(table.columns)), "keys": keys}
        found.update(shape=(length,), dtype=str(table.dtype))
        if self.values and isinstance(table.dtype, np.dtype) and table.dtype.kind in "biuf":
            part = table[:: length // MAX_NUMBERS + 1] if base.__name__ == "Index" else table
            found.update(_measures(base.to_numpy(part), length))
        return found

    def other(self, value: Any, name: str, depth: int) -> dict[str, Any]:
        if is_a(value, types.MethodType):
            value = value.__func__
        if is_a(value, (type, types.FunctionType, types.BuiltinFunctionType)):
            return {"text": clip(value.__qualname__, 120)}
        if is_a(value, types.ModuleType):
            return {"text": clip(attributes(value)["__name__"], 120)}
        if is_a(value, enum.Enum):
            return {"text": clip(attributes(value)["_name_"], 120)}
        if type(value) in (torch.dtype, torch.device):
            return {"text": str(value)}
        if kind_of(value) != "object":
            return {}
        parts = [(f".{key}", part) for key, part in attributes(value).items() if key[0] != "_"]
        return {"children": self.children(parts, name, depth)}
