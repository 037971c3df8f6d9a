"""A few values lie far beyond the rest.

The loss leaps in a few batches, or normalising squeezes all other values together. An input or a
target that never changes gets a note.

Files often mark a missing reading with a number such as -9999, and torch takes it for a reading.

Leave those samples out, or mask those values, before you normalise.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

MISSING = -9999


def tides() -> Tensor:
    heights = torch.arange(256.0).sin().reshape(64, 4)
    heights[[9, 41], 2] = MISSING
    return heights


def broken() -> DataLoader:
    return DataLoader(TensorDataset(tides()), batch_size=8)


def fixed() -> DataLoader:
    heights = tides()
    return DataLoader(TensorDataset(heights[(heights != MISSING).all(dim=1)]), batch_size=8)
