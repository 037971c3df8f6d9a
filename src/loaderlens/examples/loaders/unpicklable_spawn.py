"""The dataset cannot be sent to a worker.

A loader that works with forked workers fails at its start on macOS, on Windows or on Python
3.14. It is only a note where loaderlens carried a notebook's classes over.

A spawned worker is a new Python, and gets the dataset by pickle. Lambdas, locks, open files and
classes from a notebook cannot be pickled.

Define functions and classes at the top level of a module, and make locks and open files inside
the worker.
"""

import threading
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


class Glyphs(Dataset):
    def __init__(self, lock: Any) -> None:
        self.lock = lock

    def __len__(self) -> int:
        return 6

    def __getitem__(self, index: int) -> Tensor:
        if self.lock is None:
            self.lock = threading.Lock()
        with self.lock:
            return torch.arange(4.0) + index


def broken() -> DataLoader:
    dataset = Glyphs(lock=threading.Lock())
    return DataLoader(dataset, batch_size=3, num_workers=1, multiprocessing_context="spawn")


def fixed() -> DataLoader:
    dataset = Glyphs(lock=None)
    return DataLoader(dataset, batch_size=3, num_workers=1, multiprocessing_context="spawn")
