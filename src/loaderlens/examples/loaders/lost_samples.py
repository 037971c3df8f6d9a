"""Some samples of a stream belong to no worker.

The stream is shorter with several workers than with one. A single run cannot show this: it
takes `ll.diagnose`, which also runs the stream in one worker.

torch leaves the split to the dataset and does not check it. A share of `total // workers`
leaves the remainder out.

Give worker `w` every `workers`-th item from `w` on, which covers any total.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Cores(IterableDataset):
    def share(self, worker: int, workers: int) -> range:
        size = 15 // workers
        return range(worker * size, (worker + 1) * size)

    def __iter__(self) -> Iterator[Tensor]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        for depth in self.share(worker, workers):
            yield torch.tensor([depth, 2.0 + depth / 16])


class AllCores(Cores):
    def share(self, worker: int, workers: int) -> range:
        return range(worker, 15, workers)


def broken() -> DataLoader:
    return DataLoader(Cores(), batch_size=4, num_workers=2)


def fixed() -> DataLoader:
    return DataLoader(AllCores(), batch_size=4, num_workers=2)
