"""A tuple comes back as a list.

No data is lost, but code that checks for a tuple takes the wrong branch.

Default collation builds a list for a plain tuple. Only a namedtuple keeps its type.

Unpack the batch as usual, or return a namedtuple.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import DataLoader


class Step(NamedTuple):
    state: Tensor
    action: int


def steps() -> list[tuple[Tensor, int]]:
    return [(torch.arange(3.0) + index, index % 4) for index in range(8)]


def broken() -> DataLoader:
    dataset: Any = steps()
    return DataLoader(dataset, batch_size=4)


def fixed() -> DataLoader:
    dataset: Any = [Step(*step) for step in steps()]
    return DataLoader(dataset, batch_size=4)
