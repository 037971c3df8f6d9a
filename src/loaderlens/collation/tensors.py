"""Forms and hashes for a column of tensors.

Asking a tensor for an attribute costs about as much as hashing a small one, so there are three
quick ways that ask little, before the general one. All four give the same result.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise, repeat
from operator import attrgetter
from typing import Any

import torch
from xxhash import xxh3_64_intdigest

from loaderlens.collation.forms import Form, Head, head
from loaderlens.collation.leaves import Scanned, shape_seed
from loaderlens.collation.memory import ADDRESS_SPACE, REORDER_BYTES, hash_tensor, plain_torch
from loaderlens.model.caching import cached

_DTYPE = attrgetter("dtype")
_SHAPE = attrgetter("shape")
_TENSOR_KIND = attrgetter("dtype", "requires_grad", "is_cpu")
_IS_CONTIGUOUS = torch.Tensor.is_contiguous
_DATA_PTR = torch.Tensor.data_ptr
_NUMEL = torch.Tensor.numel
_LEAST_JOINED = 4


def scan_tensors(cls: type, tensors: Sequence[Any], hashing: bool) -> Scanned:
    if cls is torch.Tensor:
        try:
            join = hashing and len(tensors) >= _LEAST_JOINED and tensors[0].ndim == 1
            scanned = (join and _scan_joined(tensors)) or _scan_in_place(tensors, hashing)
        except RuntimeError:  # nested and some sparse tensors have no sizes or strides
            scanned = None
        if scanned is not None:
            return scanned
    with plain_torch():
        forms = [_tensor_form(tensor) for tensor in tensors]
    if not hashing:
        return forms, []
    seeds = [shape_seed(form[0].dtype, form[1]) for form in forms]
    return forms, list(map(hash_tensor, tensors, seeds))


def scan_stacked(tensors: Sequence[Any], stacked: torch.Tensor) -> Scanned | None:
    """Read plain tensors from the rows that `torch.stack` made of them, if those will do."""
    count, dtype, shape = len(tensors), stacked.dtype, stacked.shape
    if not shape or shape[0] != count or not _is_plain(stacked) or not torch.is_grad_enabled():
        return None
    size = stacked.nbytes // count
    if not 0 < size <= REORDER_BYTES or list(map(_DTYPE, tensors)).count(dtype) != count:
        return None
    top, row = _plain_tensor_head(dtype, False), tuple(shape)[1:]
    memory, digest, seed = ADDRESS_SPACE, xxh3_64_intdigest, shape_seed(top.dtype, row)
    first = stacked.data_ptr()
    starts = range(first, first + size * count, size)
    return [(top, row)] * count, [digest(memory[at : at + size], seed) for at in starts]


def _scan_joined(tensors: Sequence[Any]) -> Scanned | None:
    """Small vectors of any length: one `torch.cat` checks them all, and lays them end to end."""
    dtype, lengths = tensors[0].dtype, list(map(_NUMEL, tensors))
    width = dtype.itemsize
    if max(lengths) * width > REORDER_BYTES or not min(lengths):
        return None
    if list(map(_DTYPE, tensors)).count(dtype) != len(tensors) or not tensors[0].is_cpu:
        return None
    if tensors[0].requires_grad or not torch.is_grad_enabled():
        return None
    joined = torch.cat(tensors)  # type: ignore[arg-type]
    if not _is_plain(joined) or joined.dtype is not dtype:
        return None
    top = _plain_tensor_head(dtype, False)
    memory, digest, seed = ADDRESS_SPACE, xxh3_64_intdigest, shape_seed(top.dtype, (1,))
    ends = accumulate([length * width for length in lengths], initial=joined.data_ptr())
    hashes = [digest(memory[start:stop], seed) for start, stop in pairwise(ends)]
    return list(zip(repeat(top), zip(lengths))), hashes


def _is_plain(tensor: torch.Tensor) -> bool:
    dense = tensor.is_cpu and tensor.is_contiguous() and not tensor.requires_grad
    return dense and type(tensor) is torch.Tensor and not tensor.is_quantized


def _scan_in_place(tensors: Sequence[Any], hashing: bool) -> Scanned | None:
    """Contiguous CPU tensors of one dtype."""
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
    if 0 in addresses and any(t.nbytes for t, at in zip(tensors, addresses, strict=True) if not at):
        return None
    memory, digest = ADDRESS_SPACE, xxh3_64_intdigest
    if alike:
        size, seed = tensors[0].nbytes, shape_seed(top.dtype, shapes[0])
        return forms, [digest(memory[start : start + size], seed) for start in addresses]
    return forms, [
        digest(memory[start : start + tensor.nbytes], shape_seed(top.dtype, shape))
        for start, tensor, shape in zip(addresses, tensors, shapes, strict=True)
    ]


@cached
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
