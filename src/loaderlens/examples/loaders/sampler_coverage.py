"""The sampler can never reach most of the dataset.

A sampler that was meant to balance two classes serves the first two rows again and again.

`WeightedRandomSampler` draws positions in its list of weights, and uses them as dataset
indices. It never sees the dataset or the labels.

Give it one weight for each sample, not one for each class.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler

LABELS = torch.tensor([0] * 24 + [1] * 6)
CLASS_WEIGHTS = 1 / torch.bincount(LABELS)


def weighted(weights: Tensor) -> DataLoader:
    dataset = TensorDataset(torch.arange(60.0).reshape(30, 2), LABELS)
    sampler = WeightedRandomSampler(weights.tolist(), num_samples=30)
    return DataLoader(dataset, batch_size=6, sampler=sampler)


def broken() -> DataLoader:
    return weighted(CLASS_WEIGHTS)


def fixed() -> DataLoader:
    return weighted(CLASS_WEIGHTS[LABELS])
