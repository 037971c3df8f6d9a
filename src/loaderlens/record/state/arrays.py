"""Digests of tensors and arrays of any size, in bounded time and without a copy of the whole."""

import ctypes
import mmap
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from loaderlens.values.arrays import no_torch_function, tensor_memory

_RUN = 256
"""The most values that are read in one place of a row."""


class Excerpt(NamedTuple):
    """Some of an array's rows, or all of them, as a small array of two dimensions."""

    rows: NDArray[Any]
    whole: bool

    def digest(self) -> int:
        return xxh3_64_intdigest(self.rows.reshape(-1).view(np.uint8).data)

    def unordered(self) -> int:
        """The same for any order of the rows: from the sums of all values and of their squares."""
        if not self.whole:
            return 0
        size = self.rows.itemsize
        words = self.rows.view(f"u{size}" if size in (2, 4, 8) else "u1").astype(np.uint64)
        words ^= words >> np.uint64(29)
        return xxh3_64_intdigest(words.sum().tobytes() + (words * words).sum().tobytes())

    def blank(self) -> bool:
        """Whether a quarter of the rows hold only 0, -1 or NaN, as slots of a cache do."""
        rows = self.rows[:: max(1, len(self.rows) // 256), :_RUN]
        if rows.dtype.kind not in "biuf":
            return False
        empty = ((rows == 0) | (rows == -1) | (rows != rows)).all(axis=1)
        return bool(empty.mean() >= 0.25)


class ArrayInfo(NamedTuple):
    """`view` is None where the values cannot be read, or cannot change."""

    shape: tuple[int, ...]
    dtype: str
    view: NDArray[Any] | None
    mapped: bool
    shared: bool


def inspect_array(value: torch.Tensor | NDArray[Any]) -> ArrayInfo:
    if issubclass(type(value), np.ndarray):
        return _inspect_numpy(np.ndarray.view(value, np.ndarray))  # type: ignore[arg-type]
    tensor: Any = value
    with no_torch_function():
        memory = tensor_memory(tensor)
        view = memory if memory is not None and memory.size else None
        dense = tensor.layout is torch.strided and not tensor.is_nested
        shape, dtype = tuple(tensor.shape) if dense else (), str(tensor.dtype)
        shared = view is not None and tensor.is_shared()
    return ArrayInfo(shape, dtype.removeprefix("torch."), view, mapped=False, shared=shared)


def _inspect_numpy(array: NDArray[Any]) -> ArrayInfo:
    owner: Any = array
    while issubclass(type(owner), np.ndarray | memoryview):
        owner = owner.obj if type(owner) is memoryview else owner.base
    mapped = issubclass(type(owner), mmap.mmap)
    shared = array.flags.writeable and (mapped or issubclass(type(owner), ctypes.Array))
    if type(owner) is torch.Tensor:
        shared = owner.is_shared()
    # Reading a read-only map would page it in to no purpose; reading a closed one would crash.
    fixed = mapped and (owner.closed or not array.flags.writeable)
    readable = array.size and array.itemsize and not array.dtype.hasobject and not fixed
    return ArrayInfo(array.shape, str(array.dtype), array if readable else None, mapped, shared)


def take_excerpt(info: ArrayInfo, most_bytes: int) -> Excerpt | None:
    """All of a small array. Of a large one, the middle of evenly spaced rows.

    The choice depends on shape alone, since pickling an array changes its strides.
    """
    array = info.view
    if array is None or array.itemsize > most_bytes:
        return None
    length = len(array) if array.ndim else 1
    if array.nbytes <= most_bytes:
        return Excerpt(np.ascontiguousarray(array).reshape(length, -1), whole=True)
    row_size = array.size // length
    run = max(1, min(row_size, _RUN, most_bytes // array.itemsize // 4))
    count = min(length, 8 if info.mapped else 256, max(1, most_bytes // array.itemsize // run // 4))
    starts = np.arange(count) * (length - 1) // max(count - 1, 1) * row_size
    places = starts[:, None] + (row_size - run) // 2 + np.arange(run)
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    return Excerpt(np.ascontiguousarray(flat[places]), whole=False)
