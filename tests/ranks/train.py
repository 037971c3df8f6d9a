"""A script that knows nothing of loaderlens: ``train.py CASE ...`` runs a loader for each case."""

import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, Subset


class Stream(IterableDataset):
    def __init__(self, numbers):
        self.numbers = numbers

    def __iter__(self):
        return (torch.tensor([number, 0.5]) for number in self.numbers)


def sampled(dataset, workers=0, **options):
    sampler = DistributedSampler(dataset, **options)
    return DataLoader(dataset, 4, sampler=sampler, num_workers=workers)


def build(case, rank):
    rows = torch.arange(98.0).reshape(49, 2)
    return {
        "healthy": lambda: sampled(rows, workers=2),
        "unsplit": lambda: DataLoader(Stream(range(48)), 4),
        "twice": lambda: sampled(Subset(rows, range(rank, 48, 2))),
        "seeds": lambda: sampled(rows[:48], seed=rank),
        "unequal": lambda: DataLoader(Stream([range(40), range(40, 48)][rank]), 4),
    }[case]()


def main(*cases):
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    hangs = "hang" in cases
    for case in cases[: -1 if hangs else None]:
        for batch in build(case, rank):
            if hangs or case != "unequal":
                dist.all_reduce(batch.sum())
    if hangs:
        Path("waiting").touch()
        time.sleep(200)
    dist.barrier()
    dist.destroy_process_group()
    sys.stdout.write(f"rank {rank} is done\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
