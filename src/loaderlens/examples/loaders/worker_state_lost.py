"""What a worker writes to the dataset is lost.

A log, counter or cache that `__getitem__` fills is empty when your loop looks at it.

Each worker is a process with its own copy of the dataset. Only batches travel back.

Return the information with the sample.
"""

from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset


class LoggedSlides(Dataset):
    def __init__(self) -> None:
        self.served: list[int] = []

    def __len__(self) -> int:
        return 12

    def __getitem__(self, index: int) -> dict[str, Any]:
        self.served.append(index)
        return {"pixels": torch.full((2, 2), float(index))}


class NumberedSlides(Dataset):
    def __len__(self) -> int:
        return 12

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"pixels": torch.full((2, 2), float(index)), "slide": index}


def broken() -> DataLoader:
    return DataLoader(LoggedSlides(), batch_size=3, num_workers=2)


def fixed() -> DataLoader:
    return DataLoader(NumberedSlides(), batch_size=3, num_workers=2)
