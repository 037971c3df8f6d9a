"""`drop_last` discards a remainder in every worker.

Samples go missing although the total divides by the batch size.

Each worker of a stream makes batches from its own samples, so each has a last, short batch to
drop.

Hand out the stream in blocks of one batch, so that at most one worker has a remainder.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Laps(IterableDataset):
    def __init__(self, block: int) -> None:
        self.block = block

    def __iter__(self) -> Iterator[Tensor]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        for lap in range(20):
            if lap // self.block % workers == worker:
                yield torch.tensor([lap, lap / 4])


def broken() -> DataLoader:
    return DataLoader(Laps(block=1), batch_size=4, num_workers=2, drop_last=True)


def fixed() -> DataLoader:
    return DataLoader(Laps(block=4), batch_size=4, num_workers=2, drop_last=True)
