"""A `StopIteration` from `__getitem__` ends the epoch.

The epoch is short, and there is no error.

`next()` raises `StopIteration` when it finds nothing. torch passes that on, and a `for` loop
takes it to mean that the loader has no more.

Give `next()` a default, and deal with the missing item yourself.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


class Orders(Dataset):
    def __init__(self) -> None:
        self.prices = [(order, 5.0 + order) for order in range(20) if order != 9]

    def __len__(self) -> int:
        return 20

    def __getitem__(self, index: int) -> Tensor:
        price = next(price for order, price in self.prices if order == index)
        return torch.tensor([index, price])


class FreeIfUnpriced(Orders):
    def __getitem__(self, index: int) -> Tensor:
        price = next((price for order, price in self.prices if order == index), 0.0)
        return torch.tensor([index, price])


def broken() -> DataLoader:
    return DataLoader(Orders(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(FreeIfUnpriced(), batch_size=4)
