"""Reading live samples without a trace: no copy, no user code, no change to a tensor."""

import array
from collections import deque
from collections.abc import Sequence
from itertools import islice
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from loaderlens.collation import containers
from loaderlens.collation.containers import children, classify, entries, step_to
from loaderlens.collation.memory import has_values, plain_torch
from loaderlens.model.structure import CONTAINERS, MAX_DEPTH, MAX_KEYS, PLAIN_VALUES, Kind

Columns = dict[str, list[Any]]
"""By path, a field's value in each sample."""

MISSING: Any = type("Missing", (), {})()
"""Stands in a column for a sample that lacks the field."""

MAX_RECORD = 16
MAX_BFLOAT16 = 1 << 16
"""numpy has no bfloat16, so such a tensor alone is copied, if it is small."""
_DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
_TYPE_CODES = {getattr(torch, name): np.dtype(name).str for name in _DTYPES}
_TYPE_CODES[torch.bfloat16] = np.dtype("uint16").str


def kind_of(value: object) -> Kind:
    cls: type = type(value)
    return classify(cls)[0]


def traits_of(value: object) -> tuple[str, ...]:
    cls: type = type(value)
    return classify(cls)[1]


def items(sequence: Any) -> Sequence[Any]:
    """A sequence's contents. Packed numbers stay packed: as a list they are eight times as big."""
    return sequence if type(sequence) in (bytearray, array.array) else containers.items(sequence)


def view(value: Any) -> NDArray[Any] | None:
    """An array over the real numbers of a tensor or array, if they are in reach. Only read it."""
    if type(value) is torch.Tensor:
        return _tensor_view(value)
    kind = kind_of(value)
    if kind == "array":
        plain = np.ndarray.view(value, np.ndarray)
        return plain if plain.dtype.kind in "biuf" else None
    if kind != "tensor":
        return None
    with plain_torch():
        return _tensor_view(value) if has_values(value) else None


def _tensor_view(tensor: torch.Tensor) -> NDArray[Any] | None:
    # `Tensor.numpy` would mark the storage as not resizable, for good.
    dtype = tensor.dtype
    code = _TYPE_CODES.get(dtype)
    dense = tensor.is_cpu and tensor.layout is torch.strided and not tensor.is_nested
    if code is None or not dense or tensor.is_neg():
        return None
    shape, address = tuple(tensor.shape), tensor.data_ptr()
    if not address:
        return np.empty(shape, code) if 0 in shape else None
    interface = {"shape": shape, "typestr": code, "data": (address, True)}
    if not tensor.is_contiguous():
        interface["strides"] = tuple([stride * dtype.itemsize for stride in tensor.stride()])
    numbers = np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor))
    if dtype is not torch.bfloat16:
        return numbers
    if numbers.size > MAX_BFLOAT16:
        return None
    return np.asarray(numbers.astype(np.uint32) << 16).view(np.float32)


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


def gather_columns(samples: Sequence[Any], limit: int) -> tuple[Columns, bool]:
    """Each field's value in every sample, containers included, and whether that is all of them.

    Sequences are opened only where they are short, of one length, and could be records.
    """
    columns = {"": list(samples)}
    waiting = deque([("", 0)])
    while waiting:
        path, depth = waiting.popleft()
        for step, column in _open(columns[path], path).items():
            if len(columns) > limit or depth >= MAX_DEPTH:
                return columns, False
            columns[path + step] = column
            waiting.append((path + step, depth + 1))
    return columns, True


def _open(column: list[Any], path: str) -> Columns:
    types = set(map(type, column))
    kinds = {classify(cls)[0] for cls in types}
    if not kinds & CONTAINERS:
        return {}
    if "sequence" in kinds:
        lists = [value for value in column if kind_of(value) == "sequence"]
        if len(lists[0]) > MAX_RECORD or len(set(map(len, lists))) > 1:
            return {}
        if path and not isinstance(lists[0], tuple) and holds_plain_values(items(lists[0])):
            return {}
    if types <= {tuple, list}:
        return {f"[{place}]": list(found) for place, found in enumerate(zip(*column, strict=True))}
    first = column[0]
    if types == {dict} and len(first) <= MAX_KEYS and all(v.keys() == first.keys() for v in column):
        steps = [step for step, _ in children(first)]
        return {step: [v[key] for v in column] for step, key in zip(steps, first, strict=True)}
    opened: Columns = {}
    for position, value in enumerate(column):
        for step, child in first_children(value, MAX_KEYS):
            if step in opened or len(opened) < MAX_KEYS:
                opened.setdefault(step, [MISSING] * len(column))[position] = child
    return opened


def first_children(value: Any, limit: int) -> list[tuple[str, Any]]:
    """The first few steps and children of a container, however long it is."""
    kind = kind_of(value)
    if kind == "sequence":
        return [(f"[{place}]", item) for place, item in enumerate(items(value)[:limit])]
    if kind not in CONTAINERS:
        return []
    return [(step_to(kind, key), child) for key, child in islice(entries(value).items(), limit)]
