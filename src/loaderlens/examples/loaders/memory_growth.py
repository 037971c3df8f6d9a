"""Memory keeps growing.

The process takes more memory with every batch, until the system kills it.

A dataset lives for the whole run, and so does all that it adds to a list or dict of its own.

Keep only what is needed, or only the last few results.
"""

from collections import deque

import torch
from torch.utils.data import DataLoader, Dataset


class Recordings(Dataset):
    def __init__(self, decoded: list | deque) -> None:
        self.decoded = decoded

    def __len__(self) -> int:
        return 7

    def __getitem__(self, index: int) -> torch.Tensor:
        wave = torch.full([9_000_000], index / 10)
        self.decoded.append(wave)
        return wave[:8] + torch.linspace(0, 1, 8)


def broken() -> DataLoader:
    return DataLoader(Recordings([]), batch_size=1)


def fixed() -> DataLoader:
    return DataLoader(Recordings(deque(maxlen=1)), batch_size=1)
