"""The trace could not see something.

A part of the run is missing from the record, so the absence of other findings says less than
usual.

Here persistent workers were running before the trace began. Restarting them would change their
random numbers, so they are left alone.

Trace the loader before its first epoch, or build it again.
"""

import torch
from torch.utils.data import DataLoader, TensorDataset


def persistent() -> DataLoader:
    dataset = TensorDataset(torch.arange(16.0).reshape(8, 2))
    return DataLoader(dataset, batch_size=4, num_workers=1, persistent_workers=True)


def broken() -> DataLoader:
    loader = persistent()
    for _batch in loader:
        pass
    return loader


def fixed() -> DataLoader:
    return persistent()
