"""The loop spends much of its time waiting for data.

The GPU stands idle between steps. Only your own loop can show this, under `ll.watch` or
`ll.TracedDataLoader`.

With `num_workers=0` a batch is loaded only when the loop asks for it. Workers load ahead, but
may be too few.

Add workers, or do the slow work once, ahead of training.
"""

import time

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, TensorDataset


class Scans(Dataset):
    def __len__(self) -> int:
        return 32

    def __getitem__(self, index: int) -> Tensor:
        time.sleep(0.02)  # Stands for decoding and resizing.
        return torch.arange(4.0) + index


def broken() -> DataLoader:
    return DataLoader(Scans(), batch_size=4)


def fixed() -> DataLoader:
    scans = Scans()
    decoded = torch.stack([scans[index] for index in range(len(scans))])
    return DataLoader(TensorDataset(decoded), batch_size=4)


def loop(loader: DataLoader) -> None:
    for _batch in loader:
        time.sleep(0.02)  # Stands for a training step.
