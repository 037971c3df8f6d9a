"""Fetching changes the stored data.

The inputs drift from epoch to epoch, because a transform is applied on top of its last result.

Indexing a tensor or an array gives a view of the same memory, so `row /= 4` writes into the
dataset.

Compute a new value, or copy the row first.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


class Pressures(Dataset):
    def __init__(self) -> None:
        self.rows = torch.arange(1.0, 25.0).reshape(8, 3)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Tensor:
        row = self.rows[index]
        row /= 4
        return row


class UntouchedPressures(Pressures):
    def __getitem__(self, index: int) -> Tensor:
        return self.rows[index] / 4


def broken() -> DataLoader:
    return DataLoader(Pressures(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(UntouchedPressures(), batch_size=4)
