"""The ranks have different numbers of batches.

Distributed training freezes near the end of an epoch, and later times out.

Every step waits for the gradients of all ranks. A rank that has run out of batches never sends
any.

Give every rank the same number of batches, for instance by dealing out rows and not files.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

FILES = [range(20), range(100, 104)]


class Rows(IterableDataset):
    def __init__(self, rows: list[int]) -> None:
        self.rows = rows

    def __iter__(self) -> Iterator[Tensor]:
        for row in self.rows:
            yield torch.tensor([row, row / 2])


def broken(rank: int = 0, world_size: int = 2) -> DataLoader:
    mine = [row for file in FILES[rank::world_size] for row in file]
    return DataLoader(Rows(mine), batch_size=4)


def fixed(rank: int = 0, world_size: int = 2) -> DataLoader:
    mine = [row for file in FILES for row in file][rank::world_size]
    return DataLoader(Rows(mine), batch_size=4)
