"""The fingerprint of a whole batch. Those of its samples say nothing of what `collate_fn` did."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from xxhash import xxh3_64_intdigest

from loaderlens.values.hashing import ADDRESS_SPACE, hash_text
from loaderlens.values.structure.walk import fingerprint

_MASK = 2**62 - 1
"""Leaves room for the sum that ends a row of the spool."""


class PlainBatch(NamedTuple):
    """Most batches are a few tensors. This serves all with the same keys, dtypes and shapes."""

    seed: int
    byte_counts: tuple[int, ...]


def batch_fingerprint(batch: Any) -> int:
    """0 if part of the batch cannot be read."""
    plain = as_plain(batch)
    found = plain_fingerprint(plain, _items(batch)) if plain else 0
    return found or fingerprint(batch) & _MASK


def as_plain(batch: Any) -> PlainBatch | None:
    """None unless it is a dict, list or tuple that holds only dense tensors on the CPU."""
    if type(batch) not in (dict, list, tuple):
        return None
    keys = list(batch) if type(batch) is dict else []
    if not all(type(key) is str for key in keys) or not all(map(_is_plain, _items(batch))):
        return None
    forms = [(each.dtype, *each.shape) for each in _items(batch)]
    return PlainBatch(hash_text(repr((keys, forms))), tuple(each.nbytes for each in _items(batch)))


def plain_fingerprint(plain: PlainBatch, tensors: Iterable[torch.Tensor]) -> int:
    """0 if a tensor's values do not lie end to end."""
    digest, byte_counts = plain
    for place, tensor in enumerate(tensors):
        if not (tensor.is_contiguous() and (start := tensor.data_ptr())):
            return 0
        digest = xxh3_64_intdigest(ADDRESS_SPACE[start : start + byte_counts[place]], digest)
    return digest & _MASK


def _items(batch: Any) -> Iterable[Any]:
    return batch.values() if type(batch) is dict else batch  # type: ignore[no-any-return]


def _is_plain(item: Any) -> bool:
    if type(item) is not torch.Tensor or item.is_nested or item.is_quantized:
        return False
    return item.is_cpu and item.layout is torch.strided and torch._C._has_storage(item)
