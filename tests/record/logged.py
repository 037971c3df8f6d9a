"""Datasets, samplers, collate callables and samples that log every call that is made on them."""

import os
import random
import traceback
from collections import UserDict, UserList
from collections.abc import Mapping, Sequence
from multiprocessing import parent_process
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, Subset, default_collate, get_worker_info

FOLDER = "LOGGED_CALLS"
"""The environment's name for the folder of logs, of which each process has one."""


def log(thing, call):
    if folder := os.environ.get(FOLDER):
        worker = get_worker_info()
        frames = traceback.walk_stack(None)
        ours = [(f, n) for f, n in frames if f"{os.sep}loaderlens{os.sep}" in f.f_code.co_filename]
        # Only a call that should not have been made has a frame of loaderlens to show.
        culprit = next((f" from {f.f_code.co_filename}:{n}" for f, n in ours[:1]), "")
        name = "main" if parent_process() is None else f"worker {worker and worker.id}"
        with Path(folder, name).open("a") as file:
            file.write(f"{type(thing).__name__}.{call}{culprit}\n")


def logged(cls):
    """Log each method that the class defines, and the hooks of attributes, text and equality."""

    def wrap(name, method):
        def wrapper(self, *args, **kwargs):
            log(self, f"{name}({args[0]})" if "attr" in name else name)
            return method(self, *args, **kwargs)

        wrapper.__name__ = name
        return wrapper

    hooks = ("__getattribute__", "__setattr__", "__repr__", "__str__", "__eq__", "__hash__")
    container = ("__len__", "__iter__", "__getitem__", "__contains__", "keys", "items", "values")
    own = [name for name, held in vars(cls).items() if callable(held) and name != "__init__"]
    for name in {*hooks, *container, *own}:
        if getattr(cls, name, None) is not None:
            setattr(cls, name, wrap(name, getattr(cls, name)))
    return cls


@logged
class LazyMapping(Mapping):
    data = None

    def __init__(self, index):
        self.index = index

    def load(self):
        if self.data is None:
            self.data = {"index": self.index, "noise": random.random()}
        return self.data

    def __getitem__(self, key):
        return self.load()[key]

    def __iter__(self):
        return iter(self.load())

    def __len__(self):
        return len(self.load())


@logged
class LazySequence(Sequence):
    def __init__(self, index):
        self.index = index

    def __getitem__(self, place):
        return [self.index, random.random()][place]

    def __len__(self):
        return 2


@logged
class OwnDict(dict):
    pass


@logged
class OwnList(list):
    pass


@logged
class OwnUserDict(UserDict):
    pass


@logged
class OwnUserList(UserList):
    pass


@logged
class Record:
    def __init__(self, index):
        self.index, self.signal = index, torch.full((3,), float("nan"))


@logged
class Word(str):
    __slots__ = ()


@logged
class Score(float):
    pass


@logged
class OwnArray(np.ndarray):
    pass


class OwnTensor(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        log(cls, getattr(function, "__name__", "a function"))
        return super().__torch_function__(function, types, args, kwargs)


SAMPLES = {
    "plain": lambda index: (torch.full((2,), float(index)), index),
    "lazy mapping": LazyMapping,
    "lazy sequence": LazySequence,
    "dict": lambda index: OwnDict(x=torch.rand(2), y=index),
    "list": lambda index: {"x": OwnList([index, 0.5]), "long": OwnList(range(40))},
    "UserDict": lambda index: OwnUserDict(x=OwnUserList([torch.rand(2), index])),
    "object": Record,
    "scalars": lambda index: (Word(index), Score("nan")),
    "array": lambda index: {"image": np.full((3, 8, 8), np.nan, np.float32).view(OwnArray)},
    "tensor": lambda index: torch.rand(3, 8, 8).as_subclass(OwnTensor),
}


@logged
class Key:
    def __init__(self, number):
        self.number = number

    def __index__(self):
        return self.number


class Rows(Dataset):
    def __init__(self, sample):
        self.sample = sample

    def __len__(self):
        return sum(1 for _ in range(12))

    def __getitem__(self, index):
        random.random()
        return SAMPLES[self.sample](range(12)[index])


@logged
class LoggedRows(Rows):
    pass


@logged
class BulkRows(Rows):
    def __getitems__(self, indices):
        return [self[index] for index in indices]


class Forwarding:
    """Has `__getitems__` if what it wraps has."""

    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return self.inner[index]

    def __getattr__(self, name):
        log(self, name)
        if name == "inner":
            raise AttributeError(name)
        return getattr(self.inner, name)


@logged
class Stream(IterableDataset):
    def __init__(self, sample):
        self.sample = sample

    def __len__(self):
        return 6

    def __iter__(self):
        return map(SAMPLES[self.sample], range(6))


DATASETS = {
    "map": LoggedRows,
    "bulk": BulkRows,
    "forwarding": lambda sample: Forwarding(Rows(sample)),
    "forwarding bulk": lambda sample: Forwarding(BulkRows(sample)),
    "subset": lambda sample: Subset(LoggedRows(sample), OwnList(range(11, -1, -1))),
    "plain subset": lambda sample: Subset(Rows(sample), range(12)),
    "stream": Stream,
}


@logged
class Sampler:
    def __init__(self, index=int):
        self.order, self.index = OwnList(range(9)), index

    def __len__(self):
        return 9

    def __iter__(self):
        return map(self.index, self.order)


@logged
class Batch:
    def __init__(self, start):
        self.start = start

    def __len__(self):
        return 3

    def __iter__(self):
        return iter(range(self.start, self.start + 3))


def drawn_one_by_one(start):
    for _ in range(3):
        log(None, "draw")
        yield random.randrange(12)


@logged
class BatchSampler:
    def __init__(self, batch):
        self.batch = batch

    def __len__(self):
        return 3

    def __iter__(self):
        return map(self.batch, range(0, 9, 3))


@logged
class Collate:
    def __init__(self, stack):
        self.stack = stack

    def __call__(self, samples):
        return default_collate(samples) if self.stack else samples


@logged
class Count:
    def __call__(self, samples):
        return len([samples])
