"""A worker of a stream has nothing to do.

More workers bring no more speed, and each still costs a process and its memory.

A stream that is split by file keeps at most one worker busy for each file. torch starts the
others all the same.

Use no more workers than there are files, or cut the data into more files.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class FerryLogs(IterableDataset):
    def __init__(self) -> None:
        self.logs = [range(8), range(100, 108)]

    def __iter__(self) -> Iterator[Tensor]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        for log in self.logs[worker::workers]:
            for crossing in log:
                yield torch.tensor([crossing, crossing / 2])


def broken() -> DataLoader:
    return DataLoader(FerryLogs(), batch_size=4, num_workers=3)


def fixed() -> DataLoader:
    return DataLoader(FerryLogs(), batch_size=4, num_workers=2)
