"""Every sample is the whole dataset.

Batches have one axis too many, and an epoch takes far longer than it should.

torch asks `__getitem__` for one sample at a time, and stacks whatever it gets.

Return only the row that the index names.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


class Houses(Dataset):
    def __init__(self) -> None:
        self.features = torch.arange(36.0).reshape(12, 3)
        self.prices = torch.arange(12.0)

    def __len__(self) -> int:
        return len(self.prices)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.features, self.prices


class IndexedHouses(Houses):
    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.features[index], self.prices[index]


def broken() -> DataLoader:
    return DataLoader(Houses(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(IndexedHouses(), batch_size=4)
