"""Every worker yields the whole stream.

With 2 workers each sample of an `IterableDataset` arrives twice, with 4 workers four times.

A stream has no indices, so torch cannot divide it. Each worker gets a copy of the dataset and
runs all of `__iter__`.

Ask `get_worker_info()` which worker this is, and yield only that worker's share.
"""

from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Readings(IterableDataset):
    def __iter__(self) -> Iterator[Tensor]:
        for hour in range(12):
            yield torch.tensor([hour, 1.5 + hour / 8])


class SplitReadings(Readings):
    def __iter__(self) -> Iterator[Tensor]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        return islice(super().__iter__(), worker, None, workers)


def broken() -> DataLoader:
    return DataLoader(Readings(), batch_size=3, num_workers=2)


def fixed() -> DataLoader:
    return DataLoader(SplitReadings(), batch_size=3, num_workers=2)
