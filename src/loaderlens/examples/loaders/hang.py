"""A worker is stuck.

The loop stops at the same batch every time: for ever, or until the loader's `timeout`.

Batches are delivered in order, so one sample that never returns holds up all the rest.

Look at the line where the worker stands, and give that call a time limit of its own.
"""

import multiprocessing
import time

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


class Videos(Dataset):
    def __init__(self, stall: float) -> None:
        self.stall = stall

    def __len__(self) -> int:
        return 12

    def __getitem__(self, index: int) -> Tensor:
        if index == 5:
            time.sleep(self.stall)  # Stands for a decoder that is stuck.
        return torch.full((2, 2), float(index))


def broken() -> DataLoader:
    # The timeout also covers the workers' start, which takes seconds unless they are forked.
    timeout = 2 if multiprocessing.get_start_method() == "fork" else 20
    return DataLoader(Videos(stall=timeout + 1.5), batch_size=3, num_workers=2, timeout=timeout)


def fixed() -> DataLoader:
    return DataLoader(Videos(stall=0), batch_size=3, num_workers=2)
