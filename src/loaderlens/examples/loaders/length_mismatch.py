"""A stream yields another count than its `__len__`.

Progress bars and learning-rate schedules go wrong, and a loop that stops at `len(loader)`
misses data.

torch computes `len(loader)` from the dataset's `__len__`, but reads a stream until it ends,
whatever the length says.

Return the number of samples that all workers yield together.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset


class Journals(IterableDataset):
    def __init__(self) -> None:
        self.journals = torch.arange(24.0).reshape(4, 3, 2)

    def __len__(self) -> int:
        return len(self.journals)

    def __iter__(self) -> Iterator[Tensor]:
        for journal in self.journals:
            yield from journal


class CountedJournals(Journals):
    def __len__(self) -> int:
        return sum(len(journal) for journal in self.journals)


def broken() -> DataLoader:
    return DataLoader(Journals(), batch_size=2)


def fixed() -> DataLoader:
    return DataLoader(CountedJournals(), batch_size=2)
