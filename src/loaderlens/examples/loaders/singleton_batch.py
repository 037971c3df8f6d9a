"""The last batch holds one sample.

`BatchNorm1d` fails on the last step of training, and `squeeze()` removes the batch dimension.

By default torch keeps the remainder as a smaller batch, however small it is.

Pass `drop_last=True` for training, or choose another batch size.
"""

import torch
from torch.utils.data import DataLoader, TensorDataset


def soil_tests() -> TensorDataset:
    return TensorDataset(torch.arange(100.0).reshape(25, 4))


def broken() -> DataLoader:
    return DataLoader(soil_tests(), batch_size=6)


def fixed() -> DataLoader:
    return DataLoader(soil_tests(), batch_size=6, drop_last=True)
