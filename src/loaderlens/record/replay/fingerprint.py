"""The fingerprint of a whole batch. Those of its samples say nothing of what `collate_fn` did."""

from typing import Any

import torch
from xxhash import xxh3_64_intdigest

from loaderlens.values.hashing import ADDRESS_SPACE, hash_text
from loaderlens.values.structure.walk import fingerprint

_MASK = 2**62 - 1
"""Leaves room for the sum that ends a row of the spool."""


def batch_fingerprint(batch: Any) -> int:
    """0 if part of the batch cannot be read."""
    try:
        found = _of_plain_tensors(batch)
    except (TypeError, RuntimeError):  # a key that is no string; a sparse or nested tensor
        found = 0
    return (found or fingerprint(batch)) & _MASK


def _of_plain_tensors(batch: Any) -> int:
    """Most batches are a few tensors, which this reads with few calls. Else 0."""
    if type(batch) is dict:
        tensors, digest = batch.values(), hash_text("\0".join(batch))
    elif type(batch) in (list, tuple):
        tensors, digest = batch, len(batch)
    else:
        return 0
    for tensor in tensors:
        is_plain = type(tensor) is torch.Tensor and tensor.is_cpu and tensor.is_contiguous()
        if not (is_plain and (start := tensor.data_ptr())):
            return 0
        seed = hash((digest, tensor.is_floating_point(), tensor.shape)) & _MASK
        digest = xxh3_64_intdigest(ADDRESS_SPACE[start : start + tensor.nbytes], seed)
    return digest
