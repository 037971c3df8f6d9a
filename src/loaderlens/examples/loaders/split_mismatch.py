"""Only the training samples are standardised.

The training loss falls, and the validation loss stays high from the start.

Each dataset has transforms of its own, and nothing checks that they give the same scale.

Give every split the steps that are not random, with the same numbers.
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


def standardise(signal: torch.Tensor) -> torch.Tensor:
    return (signal - 0.5) / 0.29


def broken() -> dict[str, DataLoader]:
    return loaders(train=Signals(standardise), val=Signals())


def fixed() -> dict[str, DataLoader]:
    return loaders(train=Signals(standardise), val=Signals(standardise))
