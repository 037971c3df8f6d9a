"""`DistributedSampler` repeats a few indices.

A validation score shifts with the number of ranks, because some samples are scored twice.

Every rank must get equally many samples, so the sampler fills up with the first ones again.

For evaluation, give each rank a plain slice. For training, the repeats do no harm.
"""

import torch
from torch.utils.data import DataLoader, DistributedSampler, Subset, TensorDataset


def papers() -> TensorDataset:
    return TensorDataset(torch.arange(13.0).unsqueeze(1))


def broken() -> DataLoader:
    dataset = papers()
    sampler: DistributedSampler = DistributedSampler(dataset, 4, rank=3, shuffle=False)
    return DataLoader(dataset, batch_size=4, sampler=sampler)


def fixed() -> DataLoader:
    return DataLoader(Subset(papers(), range(3, 13, 4)), batch_size=4)
