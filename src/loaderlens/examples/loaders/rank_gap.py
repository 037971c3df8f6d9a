"""Some samples reach no rank.

Each rank looks healthy, but together they leave out part of the dataset.

torch does not check that the ranks' shares add up. Here the data is divided twice, as happens
when a library shards a loader that is sharded already.

Divide the data once.
"""

import torch
from torch.utils.data import DataLoader, TensorDataset


def rows() -> TensorDataset:
    return TensorDataset(torch.arange(64.0).reshape(32, 2))


def broken(rank: int = 0, world_size: int = 2) -> DataLoader:
    mine = range(rank, 32, world_size)
    return DataLoader(rows(), batch_size=4, sampler=mine[rank::world_size])


def fixed(rank: int = 0, world_size: int = 2) -> DataLoader:
    mine = range(rank, 32, world_size)
    return DataLoader(rows(), batch_size=4, sampler=mine)
