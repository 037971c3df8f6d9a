"""A few samples take far longer than the rest.

The loop pauses now and then, though most batches are ready at once.

A batch waits for its slowest sample. Batches are delivered in order, so finished ones queue up
behind it.

Find what makes those samples slow, and do that work once, ahead of training.
"""

import time

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


class Documents(Dataset):
    def __init__(self, slow: set[int]) -> None:
        self.slow = slow

    def __len__(self) -> int:
        return 24

    def __getitem__(self, index: int) -> Tensor:
        if index in self.slow:
            time.sleep(0.5)  # Stands for parsing a huge document.
        return torch.arange(4.0) + index


def broken() -> DataLoader:
    return DataLoader(Documents(slow={9}), batch_size=4, num_workers=2)


def fixed() -> DataLoader:
    return DataLoader(Documents(slow=set()), batch_size=4, num_workers=2)
