"""Files are opened and never closed.

After some batches the loader fails with "Too many open files", on a file that is sound.

A process may hold only so many open files, often 1,024. This example lowers its worker's limit.

Close each file before the sample is returned.
"""

import os
from pathlib import Path

import numpy as np
import psutil
from torch.utils.data import DataLoader, Dataset


def allow_few_files(worker_id: int) -> None:
    if os.name == "posix":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 60, hard))


class LeftOpen(Dataset):
    def __len__(self) -> int:
        return 400

    def __getitem__(self, index: int) -> int:
        file = os.open(os.devnull, os.O_RDONLY)
        return index + len(os.read(file, 1))


class Closed(LeftOpen):
    def __getitem__(self, index: int) -> int:
        with Path(os.devnull).open("rb") as file:
            return index + len(file.read(1))


def broken() -> DataLoader:
    return DataLoader(
        LeftOpen(), 8, num_workers=1, collate_fn=np.array, worker_init_fn=allow_few_files
    )


def fixed() -> DataLoader:
    return DataLoader(
        Closed(), 8, num_workers=1, collate_fn=np.array, worker_init_fn=allow_few_files
    )
