"""Persistent workers do not see a change to the dataset.

You change a setting between epochs, and the batches stay as they were.

Workers copy the dataset when they start. With `persistent_workers=True` they start only once.

Let the workers restart, or keep the setting in shared memory.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


class Rainfall(Dataset):
    def __init__(self) -> None:
        self.window = 4

    def __len__(self) -> int:
        return 12

    def __getitem__(self, index: int) -> Tensor:
        return torch.arange(float(self.window)) + index


def broken() -> DataLoader:
    return DataLoader(Rainfall(), batch_size=3, num_workers=2, persistent_workers=True)


def fixed() -> DataLoader:
    return DataLoader(Rainfall(), batch_size=3, num_workers=2)


def loop(loader: Any) -> None:
    for window in (4, 8):
        loader.dataset.window = window
        for _batch in loader:
            pass
