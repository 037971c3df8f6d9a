"""Forked workers read through one file position.

Now and then an index returns another index's record, or a decoder fails on good data. It takes
`fork`, which Windows lacks.

A forked worker inherits the files that are open, and all copies share one position. A `seek` in
one worker moves it for the others.

Open the file in the worker: for each read, or on first use.
"""

import time
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

PATH = Path(torch.__file__)  # Any file of a few kilobytes will do.


class Archive(Dataset):
    def __init__(self) -> None:
        self.file = PATH.open("rb", buffering=0)

    def __del__(self) -> None:
        self.file.close()

    def __len__(self) -> int:
        return 24

    def __getitem__(self, index: int) -> Tensor:
        self.file.seek(64 * index)
        time.sleep(0.005)  # Slow storage gives the other worker time to seek.
        return torch.tensor(list(self.file.read(64)))


class ReopenedArchive(Dataset):
    def __len__(self) -> int:
        return 24

    def __getitem__(self, index: int) -> Tensor:
        with PATH.open("rb") as file:
            file.seek(64 * index)
            return torch.tensor(list(file.read(64)))


def broken() -> DataLoader:
    return DataLoader(Archive(), batch_size=4, num_workers=2, multiprocessing_context="fork")


def fixed() -> DataLoader:
    return DataLoader(ReopenedArchive(), batch_size=4, num_workers=2)
