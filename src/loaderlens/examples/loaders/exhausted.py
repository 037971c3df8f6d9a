"""A later epoch is empty.

The first epoch trains, and the second ends at once, with no error.

A generator can be read only once. torch calls `iter()` on the dataset or sampler for each
epoch, and gets the same spent generator back.

Make the generator inside `__iter__`, so that each epoch has a new one.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset


def read_pulses() -> Iterator[Tensor]:
    for minute in range(12):
        yield torch.tensor([minute, 60.0 + minute])


class Pulses(IterableDataset):
    def __init__(self) -> None:
        self.rows = read_pulses()

    def __iter__(self) -> Iterator[Tensor]:
        return self.rows


class RestartingPulses(IterableDataset):
    def __iter__(self) -> Iterator[Tensor]:
        return read_pulses()


def broken() -> DataLoader:
    return DataLoader(Pulses(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(RestartingPulses(), batch_size=4)
