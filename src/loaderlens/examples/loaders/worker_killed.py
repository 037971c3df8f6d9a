"""A worker died.

The loader fails with "DataLoader worker exited unexpectedly", and gives only a process id.

A process that runs out of memory or crashes in compiled code gets no chance to raise an
exception. torch sees only that it is gone.

Look at the sample that was in flight. If memory ran out, shrink that sample or use fewer
workers.
"""

import os
import signal
import time

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, get_worker_info


class Panoramas(Dataset):
    def __init__(self, oversized: set[int]) -> None:
        self.oversized = oversized

    def __len__(self) -> int:
        return 12

    def __getitem__(self, index: int) -> Tensor:
        if index in self.oversized and get_worker_info():
            time.sleep(0.2)
            # This is what the system does to a process when memory runs out.
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return torch.full((2, 4), float(index))


def broken() -> DataLoader:
    return DataLoader(Panoramas(oversized={10}), batch_size=3, num_workers=2)


def fixed() -> DataLoader:
    return DataLoader(Panoramas(oversized=set()), batch_size=3, num_workers=2)
