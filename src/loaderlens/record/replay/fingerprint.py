"""The fingerprint of a whole batch. Those of its samples say nothing of what `collate_fn` did."""

from typing import Any

import torch
from xxhash import xxh3_64_intdigest

from loaderlens.values.hashing import ADDRESS_SPACE
from loaderlens.values.structure.walk import fingerprint

_MASK = 2**62 - 1
"""Leaves room for the sum that ends a row of the spool."""


def batch_fingerprint(batch: Any) -> int:
    """0 if part of the batch cannot be read."""
    return (_of_plain_tensors(batch) or fingerprint(batch)) & _MASK


def _of_plain_tensors(batch: Any) -> int:
    """Most batches are a few tensors, which this reads in a third of the time. Else 0."""
    if type(batch) is dict and all(type(key) is str for key in batch):
        tensors, digest = batch.values(), xxh3_64_intdigest(ascii([*batch]).encode())
    elif type(batch) in (list, tuple):
        tensors, digest = batch, len(batch)
    else:
        return 0
    for tensor in tensors:
        is_plain = type(tensor) is torch.Tensor and tensor.is_cpu and not tensor.is_nested
        if not (is_plain and tensor.layout is torch.strided and tensor.is_contiguous()):
            return 0
        start, dtype = tensor.data_ptr(), tensor.dtype
        if not start or tensor.is_quantized:
            return 0
        seed = hash((digest, dtype.itemsize, dtype.is_floating_point, *tensor.shape)) & _MASK
        digest = xxh3_64_intdigest(ADDRESS_SPACE[start : start + tensor.nbytes], seed)
    return digest
