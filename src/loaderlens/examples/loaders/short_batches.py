"""Several workers end on a short batch.

The epoch ends with several small batches, and has more steps than `len(loader)` says.

Each worker of a stream makes batches from its own samples. Their remainders are never joined.

Hand out the stream in blocks of one batch, so that at most one worker has a remainder.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Harvests(IterableDataset):
    def __init__(self, block: int) -> None:
        self.block = block

    def __len__(self) -> int:
        return 20

    def __iter__(self) -> Iterator[Tensor]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        for field in range(len(self)):
            if field // self.block % workers == worker:
                yield torch.tensor([field, field / 4])


def broken() -> DataLoader:
    return DataLoader(Harvests(block=1), batch_size=4, num_workers=2)


def fixed() -> DataLoader:
    return DataLoader(Harvests(block=4), batch_size=4, num_workers=2)
