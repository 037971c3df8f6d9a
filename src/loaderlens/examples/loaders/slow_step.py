"""One step takes most of a slow loader's time.

The loop waits for its batches, and it is not clear for what.

torch runs all of `__getitem__` for each sample, in every epoch. The cause may also be a cost that
grows with the index, rows of a tensor fetched one by one, starting workers, or moving batches.

Do the costly step once, ahead of training.
"""

import time

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, TensorDataset


class Photos(Dataset):
    def __len__(self) -> int:
        return 24

    def __getitem__(self, index: int) -> Tensor:
        time.sleep(0.025)  # Stands for decoding a large file.
        return torch.arange(4.0) + index


def broken() -> DataLoader:
    return DataLoader(Photos(), batch_size=4)


def fixed() -> DataLoader:
    photos = Photos()
    decoded = torch.stack([photos[index] for index in range(len(photos))])
    return DataLoader(TensorDataset(decoded), batch_size=4)


def loop(loader: DataLoader) -> None:
    for _batch in loader:
        time.sleep(0.01)  # Stands for a training step.
