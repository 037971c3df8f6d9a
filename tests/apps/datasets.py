"""Datasets that any start method can import."""

import random
import time

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info


class Numbers(Dataset):
    """Sample `i` is a float32 tensor of `width` times `i + offset`."""

    def __init__(self, length, width=2, offset=0, delay=0.0, dtype=torch.float32):
        self.length, self.width, self.offset = length, width, offset
        self.delay, self.dtype = delay, dtype

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        time.sleep(self.delay)
        return torch.full((self.width,), index + self.offset, dtype=self.dtype)


class Stream(IterableDataset):
    def __init__(self, values, split=False):
        self.values, self.split = values, split

    def __iter__(self):
        worker = get_worker_info()
        for place, value in enumerate(self.values):
            if not (self.split and worker) or place % worker.num_workers == worker.id:
                yield value


class Ragged(Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return {"tokens": torch.arange(1, max(index, 3) + 1) + index, "label": index}


class Noisy(Dataset):
    """Draws from every global generator and from its own, and keeps a log."""

    def __init__(self):
        self.generator = np.random.default_rng(1)
        self.log, self.reads = [], 0

    def __len__(self):
        return 8

    def __getitem__(self, index):
        self.log.append(index)
        self.reads += 1
        draws = [random.random(), np.random.rand(), torch.rand(()).item(), self.generator.random()]
        return torch.tensor(draws, dtype=torch.float32)


def stack_twice(samples):
    return torch.stack(samples) * 2


def shift_by_hundred(_worker):
    get_worker_info().dataset.offset += 100
