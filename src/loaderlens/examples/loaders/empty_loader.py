"""The loader gives no batch at all.

The body of the loop never runs, and a mean over the batches divides by zero.

`drop_last=True` discards a batch that is not full. If the dataset is smaller than one batch,
that is the only batch.

Keep the last batch, or use a smaller batch size.
"""

import torch
from torch.utils.data import DataLoader, TensorDataset


def holdout() -> TensorDataset:
    return TensorDataset(torch.arange(27.0).reshape(9, 3))


def broken() -> DataLoader:
    return DataLoader(holdout(), batch_size=16, drop_last=True)


def fixed() -> DataLoader:
    return DataLoader(holdout(), batch_size=16)
