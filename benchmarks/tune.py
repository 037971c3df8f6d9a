"""`tune`'s choice and time beside those of a full sweep, in whole epochs."""

import argparse
import itertools
import statistics
import time
import warnings
from collections import deque
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, TensorDataset

import loaderlens as ll
from loaderlens.record.machine import usable_cores


class Waits(Dataset):
    def __init__(self, length: int) -> None:
        self.length = length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> int:
        time.sleep(0.002)
        return index


class Computes(Waits):
    def __getitem__(self, index: int) -> int:
        return sum(number * index for number in range(30_000))


DATASETS = {
    "waits": Waits,
    "computes": Computes,
    "in-memory": lambda length: TensorDataset(torch.rand(20 * length, 16)),
}


def epoch_time(dataset: Dataset, settings: dict[str, Any], epochs: int) -> float:
    """The median of the epochs after the first."""
    loader, times = DataLoader(dataset, 16, **settings), []
    for _ in range(epochs + 1):
        began = time.perf_counter()
        deque(loader, maxlen=0)
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def sweep(dataset: Dataset, most_workers: int) -> dict[str, Any]:
    counts = [2**power for power in range(most_workers.bit_length())]
    grid = [{}] + [
        {"num_workers": count, "prefetch_factor": ahead, "persistent_workers": kept}
        for count, ahead, kept in itertools.product(counts, (2, 4), (False, True))
    ]
    return min(grid, key=lambda settings: epoch_time(dataset, settings, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(DATASETS), help="by default all")
    parser.add_argument("--samples", type=int, default=4096)
    parser.add_argument("--most-workers", type=int, default=min(16 * usable_cores(), 64))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        f"{'workload':11}{'workers: tune':>14}{'sweep':>7}{'epoch ratio':>13}{'search ratio':>14}"
    )
    for name in arguments.workloads:
        dataset = DATASETS[name](arguments.samples)
        began = time.perf_counter()
        tuned = ll.tune(DataLoader(dataset, 16)).best
        middle = time.perf_counter()
        swept = sweep(dataset, arguments.most_workers)
        search = (middle - began) / (time.perf_counter() - middle)
        epoch = epoch_time(dataset, tuned, 3) / epoch_time(dataset, swept, 3)
        workers = f"{tuned['num_workers']:14}{swept.get('num_workers', 0):7}"
        print(f"{name:11}{workers}{epoch:13.2f}{search:14.2f}", flush=True)


if __name__ == "__main__":
    main()
