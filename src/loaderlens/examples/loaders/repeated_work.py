"""Every sample repeats the same work.

An epoch takes far longer than reading the data once.

torch calls `__getitem__` for each sample, and keeps nothing from one call to the next. A table
that is read there is read once for each of its rows.

Read it once, in `__init__`.
"""

import time

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


def read_table() -> Tensor:
    time.sleep(0.03)  # Stands for parsing a large file.
    return torch.arange(32.0).reshape(8, 4)


class Rows(Dataset):
    def __len__(self) -> int:
        return 8

    def __getitem__(self, index: int) -> Tensor:
        table = read_table()
        return table[index]


class RowsReadOnce(Rows):
    def __init__(self) -> None:
        self.table = read_table()

    def __getitem__(self, index: int) -> Tensor:
        return self.table[index]


def broken() -> DataLoader:
    return DataLoader(Rows(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(RowsReadOnce(), batch_size=4)
