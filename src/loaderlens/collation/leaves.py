"""Forms and hashes for a column of values of one class that are not containers."""

import datetime
import decimal
import enum
import fractions
import marshal
import pathlib
import sys
import uuid
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from xxhash import xxh3_64, xxh3_64_intdigest

from loaderlens.collation.containers import attributes, classify
from loaderlens.collation.forms import Form, Head, head
from loaderlens.collation.memory import (
    ADDRESS_SPACE,
    CHUNK_BYTES,
    hash_array,
    hash_tensor,
    plain_torch,
)

Scanned = tuple[list[Form], list[int]]
"""A form and a hash for each value. A hash of 0 is unknown; without hashing the list is empty."""

MARSHAL_VERSION = 2
"""Later versions mark shared objects, so equal values could give other bytes."""

_MASK = (1 << 64) - 1
_NONE_HASH = xxh3_64_intdigest(b"None")
_SPELLED_OUT = (
    pathlib.PurePath,
    enum.Enum,
    complex,
    decimal.Decimal,
    fractions.Fraction,
    uuid.UUID,
    datetime.date,
    datetime.time,
    datetime.timedelta,
    np.generic,
)
_SHAPE = attrgetter("shape")
_TENSOR_KIND = attrgetter("dtype", "requires_grad", "is_cpu")
_IS_CONTIGUOUS = torch.Tensor.is_contiguous
_DATA_PTR = torch.Tensor.data_ptr


def scan_tensors(cls: type, tensors: Sequence[Any], hashing: bool) -> Scanned:
    if cls is torch.Tensor:
        try:
            scanned = _scan_plain_tensors(tensors, hashing)
        except RuntimeError:  # nested and some sparse tensors have no sizes or strides
            scanned = None
        if scanned is not None:
            return scanned
    with plain_torch():
        forms = [_tensor_form(tensor) for tensor in tensors]
    if not hashing:
        return forms, []
    seeds = [_seed(form[0].dtype, form[1]) for form in forms]
    return forms, list(map(hash_tensor, tensors, seeds))


def _scan_plain_tensors(tensors: Sequence[Any], hashing: bool) -> Scanned | None:
    """The common case, with no Python call a tensor; None if these are not that case."""
    kinds = set(map(_TENSOR_KIND, tensors))
    dtype, requires_grad, is_cpu = kinds.pop()
    if kinds or not is_cpu or dtype.is_complex or not all(map(_IS_CONTIGUOUS, tensors)):
        return None
    top = _plain_tensor_head(dtype, requires_grad)
    shapes = list(map(_SHAPE, tensors))
    alike = shapes.count(shapes[0]) == len(shapes)
    forms = [(top, shapes[0])] * len(shapes) if alike else list(zip(repeat(top), shapes))
    if not hashing:
        return forms, []
    addresses = list(map(_DATA_PTR, tensors))
    if 0 in addresses:
        return None
    memory, digest = ADDRESS_SPACE, xxh3_64_intdigest
    if alike:
        size, seed = tensors[0].nbytes, _seed(top.dtype, shapes[0])
        return forms, [digest(memory[start : start + size], seed) for start in addresses]
    return forms, [
        digest(memory[start : start + tensor.nbytes], _seed(top.dtype, shape))
        for start, tensor, shape in zip(addresses, tensors, shapes, strict=True)
    ]


@lru_cache(maxsize=64)
def _plain_tensor_head(dtype: torch.dtype, requires_grad: bool) -> Head:
    traits = ("requires_grad",) if requires_grad else ()
    return head("tensor", "Tensor", str(dtype).removeprefix("torch."), traits, ())


def _tensor_form(tensor: torch.Tensor) -> Form:
    nested = tensor.is_nested
    marks = {
        "requires_grad": tensor.requires_grad,
        "sparse": not nested and tensor.layout is not torch.strided,
        "nested": nested,
        f"device:{tensor.device.type}": not tensor.is_cpu,
    }
    traits = tuple(name for name, present in marks.items() if present)
    dtype = str(tensor.dtype).removeprefix("torch.")
    shape = (tensor.size(0),) if nested else tuple(map(int, tensor.shape))
    return (head("tensor", type(tensor).__name__, dtype, traits, ()), shape)


def scan_arrays(cls: type, arrays: Sequence[Any], hashing: bool) -> Scanned:
    forms = [
        (_array_head(cls, array.dtype, min(array.strides, default=0) < 0), array.shape)
        for array in arrays
    ]
    if not hashing:
        return forms, []
    return forms, [
        _hash_array(array, _seed(top.dtype, shape))
        for array, (top, shape) in zip(arrays, forms, strict=True)
    ]


@lru_cache(maxsize=256)
def _array_head(cls: type, dtype: np.dtype[Any], reversed_view: bool) -> Head:
    traits = classify(cls)[1]
    if reversed_view:
        traits += ("negative_strides",)
    if not dtype.isnative:
        traits += ("foreign_byte_order",)
    return head(
        "array", cls.__name__, dtype.name if dtype.kind in "biufc" else str(dtype), traits, ()
    )


def _hash_array(array: np.ndarray[Any, Any], seed: int) -> int:
    if array.dtype.kind in "biuf" and array.flags.c_contiguous:
        return xxh3_64_intdigest(array, seed)  # type: ignore[arg-type, unused-ignore]
    if not array.dtype.hasobject:
        return hash_array(array, seed)
    held = np.asarray(array).ravel().tolist()
    if set(map(type, held)) <= {str, bytes, int, float, bool, type(None)}:
        return xxh3_64_intdigest(marshal.dumps(held, MARSHAL_VERSION), seed)
    return 0


def scan_scalars(cls: type, scalars: Sequence[Any], hashing: bool) -> Scanned:
    forms = [plain_form(cls)] * len(scalars)
    if not hashing:
        return forms, []
    if issubclass(cls, np.generic):
        seed = _seed(forms[0][0].dtype, ())
        return forms, [xxh3_64_intdigest(scalar.tobytes(), seed) for scalar in scalars]
    if cls not in (bool, int, float):
        scalars = list(map(int.__int__ if issubclass(cls, int) else float.__float__, scalars))
    return forms, list(map(xxh3_64_intdigest, map(marshal.dumps, scalars, repeat(MARSHAL_VERSION))))


def scan_texts(cls: type, texts: Sequence[Any], hashing: bool) -> Scanned:
    forms = [plain_form(cls)] * len(texts)
    if not hashing:
        return forms, []
    return forms, list(map(xxh3_64_intdigest if issubclass(cls, bytes) else hash_text, texts))


def hash_text(text: str) -> int:
    if len(text) <= CHUNK_BYTES:
        return xxh3_64_intdigest(str.encode(text, "utf-8", "surrogatepass"))
    digest = xxh3_64()
    for first in range(0, len(text), CHUNK_BYTES):
        digest.update(text[first : first + CHUNK_BYTES].encode("utf-8", "surrogatepass"))
    return digest.intdigest()


def scan_nones(cls: type, nones: Sequence[Any], hashing: bool) -> Scanned:
    return [plain_form(cls)] * len(nones), [_NONE_HASH] * len(nones) if hashing else []


def scan_opaque(cls: type, values: Sequence[Any], hashing: bool) -> Scanned:
    if "image" in classify(cls)[1]:
        forms = [
            (head("opaque", cls.__name__, image.mode, ("image",), ()), image.size[::-1])
            for image in values
        ]
        return forms, list(map(_hash_image, values)) if hashing else []
    return [plain_form(cls)] * len(values), list(map(_hash_opaque, values)) if hashing else []


def _hash_image(image: Any) -> int:
    held = attributes(image)
    # Pillow reads a file's pixels on first use, which may raise. That moment is the user's.
    if held.get("tile") or held.get("_im", held.get("im")) is None:
        return 0
    return xxh3_64_intdigest(image.tobytes(), _seed(image.mode, image.size))


def _hash_opaque(value: Any) -> int:
    if isinstance(value, _SPELLED_OUT):
        return hash_text(repr(value))
    if type(value) in (set, frozenset) and set(map(type, value)) <= {str, bytes, int, float}:
        return hash_text(repr(sorted(map(repr, value))))
    pandas = sys.modules.get("pandas")
    if pandas is not None and type(value) in (pandas.Series, pandas.DataFrame):
        return _hash_array(value.to_numpy(), _seed("pandas", value.shape))
    return 0


@lru_cache(maxsize=1024)
def plain_form(cls: type) -> Form:
    """The form of every instance of a class that has neither shape nor contents."""
    kind, traits = classify(cls)
    dtype = np.dtype(cls).name if "numpy" in traits else None
    return (head(kind, cls.__name__, dtype, traits, ()), None)


@lru_cache(maxsize=4096)
def _seed(dtype: str | None, shape: tuple[int, ...]) -> int:
    return hash((hash_text(dtype or ""), *shape)) & _MASK
