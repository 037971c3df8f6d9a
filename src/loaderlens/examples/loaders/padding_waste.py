"""Much of a field is padding.

The model spends most of its time on filler.

A padded batch is as long as its longest sample, so one long sample makes all the others long.

Put samples of similar length in the same batch.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

LENGTHS = [3, 40, 4, 2, 38, 3, 5, 4, 2, 3, 42, 4, 5, 3, 2, 39]


def pad(sentences: list[Tensor]) -> Tensor:
    return pad_sequence(sentences, batch_first=True)


def padded(order: list[int]) -> DataLoader:
    sentences: Any = [torch.arange(1, n + 1) + 100 * row for row, n in enumerate(LENGTHS)]
    return DataLoader(sentences, batch_size=4, sampler=order, collate_fn=pad)


def broken() -> DataLoader:
    return padded(list(range(16)))


def fixed() -> DataLoader:
    return padded(sorted(range(16), key=lambda row: LENGTHS[row]))
