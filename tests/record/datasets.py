"""Datasets for the recorder's tests. They are in a module, so that spawned workers find them."""

import ctypes
import multiprocessing
import os
import random
import signal
import sys
import time
import warnings
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info


def worker_id():
    info = get_worker_info()
    return -1 if info is None else info.id


class Signed(Dataset):
    """Each sample holds its index, the worker that fetched it, and a draw from each generator."""

    def __init__(self, length=12, slow=None):
        self.length, self.slow = length, slow

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        if index == self.slow:
            time.sleep(0.3)
        draws = [random.random(), np.random.rand(), torch.rand(1).item()]
        return {"index": index, "worker": worker_id(), "draws": torch.tensor(draws)}


class Bulk(Signed):
    def __getitems__(self, indices):
        return [{**self[index], "bulk": len(indices)} for index in indices]


class SignedStream(IterableDataset):
    """Split unevenly between workers."""

    def __init__(self, length=13):
        self.length = length

    def __len__(self):
        return self.length

    def __iter__(self):
        info = get_worker_info()
        indices = range(self.length)
        if info is not None:
            indices = [i for i in indices if i * i % 7 % info.num_workers == info.id]
        return map(Signed().__getitem__, indices)


class UnsplitStream(IterableDataset):
    def __len__(self):
        return 5

    def __iter__(self):
        return (torch.tensor([float(number)]) for number in range(5))


class Endless(IterableDataset):
    def __iter__(self):
        return (torch.tensor(number) for number in count())


class Pair(NamedTuple):
    features: np.ndarray
    name: str


class Pairs(Dataset):
    def __len__(self):
        return 7

    def __getitem__(self, index):
        return Pair(np.full((2, 3), index, dtype=np.float32), f"row {index}")


class TwoArgumentError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


class Faulty(Dataset):
    """Misbehaves at one index."""

    go_ahead = None

    def __init__(self, fault, at=5):
        self.fault, self.at = fault, at

    def __len__(self):
        return 12

    def __getitem__(self, index):
        if index != self.at:
            return torch.full((2,), float(index))
        if self.go_ahead is not None:
            self.go_ahead.wait()
        return getattr(self, self.fault)()

    def error(self):
        try:
            int("secret row")
        except ValueError as cause:
            raise KeyError("secret key") from cause

    def odd_error(self):
        raise TwoArgumentError(1, 2)

    def stop(self):
        raise StopIteration

    def ragged(self):
        return torch.zeros(3)

    def warn(self):
        for level in (1, 2, 3, 4):
            warnings.warn(f"level {level}", stacklevel=level)
        return torch.zeros(2)

    def kill(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def segfault(self):
        ctypes.string_at(0)

    def exit(self):
        sys.exit(3)

    def vanish(self):
        os._exit(0)

    def hang(self):
        time.sleep(600)

    def stubborn(self):
        for _ in range(2):
            try:
                time.sleep(600)
            except BaseException:
                continue
        time.sleep(600)

    def interrupt(self):
        parent = os.getpid() if get_worker_info() is None else self.parent
        os.kill(parent, signal.SIGINT)
        time.sleep(600)


class AfterFirstBatch(DataLoader):
    """Holds back its dataset's fault until the loop has had a batch."""

    def __iter__(self):
        context = self.multiprocessing_context or multiprocessing
        self.dataset.go_ahead = context.Event()
        for batch in super().__iter__():
            yield batch
            self.dataset.go_ahead.set()


class FaultyStream(IterableDataset):
    def __init__(self, when):
        self.when = when

    def __iter__(self):
        if self.when == "iter":
            raise OSError("no such shard")
        return map(Faulty("error").__getitem__, range(12))


class Nested(Dataset):
    """Runs a loader of its own inside each fetch."""

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return next(iter(DataLoader(range(10), batch_size=3, shuffle=True))) + index


class Doubling(DataLoader):
    def __iter__(self):
        for batch in super().__iter__():
            yield batch, batch


class OwnIterator(DataLoader):
    def _get_iterator(self):
        self.made = getattr(self, "made", 0) + 1
        return super()._get_iterator()


def keep_as_list(samples):
    return samples


def noisy_collate(samples):
    batch = torch.utils.data.default_collate(samples)
    return {**batch, "noise": torch.rand(2), "kind": type(samples).__name__}


def reseed_by_type(worker):
    if isinstance(get_worker_info().dataset, Signed | SignedStream):
        np.random.seed(100 + worker)


def failing_init(worker):
    raise ValueError("bad init")
