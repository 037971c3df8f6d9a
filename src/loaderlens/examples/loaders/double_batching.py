"""Batches are batched again.

Every field has an extra leading dimension of size 1.

`batch_size` defaults to 1, which still batches. torch cannot know that each item is a batch
already.

Pass `batch_size=None`.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset


class Trades(IterableDataset):
    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for block in torch.arange(120.0).reshape(3, 8, 5):
            yield block, block[:, 0].long() % 3


def broken() -> DataLoader:
    return DataLoader(Trades())


def fixed() -> DataLoader:
    return DataLoader(Trades(), batch_size=None)
