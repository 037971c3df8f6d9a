"""A shuffling sampler repeats its order.

Every epoch has the same batches. It is a warning in your own loop, and a note under `ll.trace`,
which calls no `set_epoch`.

`DistributedSampler` shuffles with `seed + epoch`, so that all ranks agree. Its epoch stays 0
until you set it.

Call `loader.sampler.set_epoch(epoch)` before each epoch.
"""

from typing import Any

import torch
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def sharded() -> DataLoader:
    dataset = TensorDataset(torch.arange(48.0).reshape(24, 2))
    sampler: DistributedSampler = DistributedSampler(dataset, num_replicas=2, rank=0)
    return DataLoader(dataset, batch_size=4, sampler=sampler)


def broken() -> DataLoader:
    return sharded()


def fixed() -> DataLoader:
    return sharded()  # The loader is the same: the fix is in the loop.


def broken_loop(loader: DataLoader) -> None:
    for _epoch in range(2):
        for _batch in loader:
            pass


def fixed_loop(loader: Any) -> None:
    for epoch in range(2):
        loader.sampler.set_epoch(epoch)
        for _batch in loader:
            pass
