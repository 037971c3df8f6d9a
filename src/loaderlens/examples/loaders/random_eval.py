"""Validation samples are augmented.

The same model gets another validation score each time.

A `Subset` holds its dataset and does not copy it, so two subsets share one `transform`.

Give validation a dataset object of its own, without the random steps.
"""

from collections.abc import Callable

import torch
from torch.utils.data import DataLoader, Dataset, Subset


class Signals(Dataset):
    def __init__(self, transform: Callable | None = None) -> None:
        self.signals = torch.rand(40, 16, generator=torch.Generator().manual_seed(0))
        self.transform = transform

    def __len__(self) -> int:
        return len(self.signals)

    def __getitem__(self, index: int) -> torch.Tensor:
        signal = self.signals[index]
        return self.transform(signal) if self.transform else signal


def loaders(train: Signals, val: Signals) -> dict[str, DataLoader]:
    return {
        "train": DataLoader(Subset(train, range(32)), 8, shuffle=True),
        "val": DataLoader(Subset(val, range(32, 40)), 8),
    }


def add_noise(signal: torch.Tensor) -> torch.Tensor:
    return signal + 0.1 * torch.randn(16)


def broken() -> dict[str, DataLoader]:
    signals = Signals(add_noise)
    return loaders(train=signals, val=signals)


def fixed() -> dict[str, DataLoader]:
    return loaders(train=Signals(add_noise), val=Signals())
