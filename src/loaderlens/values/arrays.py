"""The numbers of a tensor or array, where they lie: no copy, and no change to the tensor."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from loaderlens.values.containers import kind_of

MAX_BFLOAT16 = 1 << 16
"""numpy has no bfloat16, so such a tensor alone is copied, if it is small."""
_DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
_TYPE_CODES = {getattr(torch, name): np.dtype(name).str for name in _DTYPES}

no_torch_function = torch._C.DisableTorchFunction
"""A context in which neither a tensor subclass nor a mode runs code of its own."""
plain_torch: Any = torch._C.DisableTorchFunctionSubclass
"""A context in which a tensor subclass's own `__torch_function__` does not run."""


def view(value: Any) -> NDArray[Any] | None:
    """An array over the real numbers of a tensor or array, if they are in reach. Only read it."""
    kind = kind_of(value)
    if kind == "array":
        plain = np.ndarray.view(value, np.ndarray)
        return plain if plain.dtype.kind in "biuf" else None
    if kind != "tensor":
        return None
    with no_torch_function():
        numbers, dtype = tensor_memory(value), value.dtype
    if numbers is None or dtype in _TYPE_CODES:
        return numbers
    if dtype is torch.bfloat16 and numbers.size <= MAX_BFLOAT16:
        return np.asarray(numbers.astype(np.uint32) << 16).view(np.float32)
    return None


def tensor_memory(tensor: torch.Tensor) -> NDArray[Any] | None:
    """A read-only array over a dense CPU tensor's memory, which it keeps alive.

    A dtype that is not a real one of numpy's is read as whole numbers of its size.
    Call it under `no_torch_function`.
    """
    # `Tensor.numpy` would mark the storage as not resizable, for good.
    dense = tensor.is_cpu and tensor.layout is torch.strided and not tensor.is_nested
    if not dense or not has_values(tensor) or tensor.is_neg() or tensor.is_conj():
        return None
    dtype, shape, address = tensor.dtype, tuple(tensor.shape), tensor.data_ptr()
    size, span = dtype.itemsize, tensor.nbytes
    code = _TYPE_CODES.get(dtype) or np.dtype(f"i{size}" if size <= 8 else "V16").str
    if not (span and address):
        return None if span else np.empty(shape, code)
    interface = {"shape": shape, "typestr": code, "data": (address, True)}
    if not tensor.is_contiguous():
        strides = [stride * size for stride in tensor.stride()]
        interface["strides"] = tuple(strides)
        span = size + sum([(n - 1) * stride for n, stride in zip(shape, strides, strict=True)])
    # A storage can be shrunk beneath its tensor.
    if tensor.untyped_storage().nbytes() < tensor.storage_offset() * size + span:
        return None
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor))


def has_values(tensor: torch.Tensor) -> bool:
    """False for meta tensors, and for subclasses whose values only their own code can reach."""
    intercepted = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return not (tensor.is_meta or intercepted)
