"""Several ranks see the same samples.

Two GPUs do the work of one, and each sample counts twice in an epoch.

Every rank runs the whole script and builds its own loader. Nothing divides the data unless the
sampler or the stream does.

Give each rank its share with a `DistributedSampler`.
"""

import torch
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def rows() -> TensorDataset:
    return TensorDataset(torch.arange(32.0).reshape(16, 2))


def broken(rank: int = 0, world_size: int = 2) -> DataLoader:
    return DataLoader(rows(), batch_size=4)


def fixed(rank: int = 0, world_size: int = 2) -> DataLoader:
    dataset = rows()
    sampler: DistributedSampler = DistributedSampler(dataset, world_size, rank, shuffle=False)
    return DataLoader(dataset, batch_size=4, sampler=sampler)
