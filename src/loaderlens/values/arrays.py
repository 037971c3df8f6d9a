"""The numbers of a tensor or array, where they lie: no copy, and no change to the tensor."""

from contextlib import AbstractContextManager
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
_TYPE_CODES[torch.bfloat16] = np.dtype("uint16").str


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


def plain_torch() -> AbstractContextManager[None]:
    """Keep a tensor subclass's own `__torch_function__` from running."""
    return torch._C.DisableTorchFunctionSubclass()  # type: ignore[return-value, unused-ignore]


def has_values(tensor: torch.Tensor) -> bool:
    """False for meta tensors, and for subclasses whose values only their own code can reach."""
    intercepted = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return not (tensor.is_meta or intercepted)
