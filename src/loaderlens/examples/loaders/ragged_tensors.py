"""Tensors of different shapes cannot be stacked.

The loader fails with "stack expects each tensor to be equal size", or in a worker with "Trying
to resize storage that is not resizable".

A batch is one tensor, and all rows of a tensor have one shape. Default collation neither pads
nor crops.

Mend or leave out an odd sample. If sizes are meant to differ, pad in a `collate_fn`.
"""

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

FRAMES = [6, 6, 6, 9, 6, 6]


class Gestures(Dataset):
    def __len__(self) -> int:
        return len(FRAMES)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return {"motion": torch.full((FRAMES[index], 3), index + 1.0)}


def pad(samples: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    motions = [sample["motion"] for sample in samples]
    lengths = torch.tensor([len(motion) for motion in motions])
    return {"motion": pad_sequence(motions, batch_first=True), "lengths": lengths}


def broken() -> DataLoader:
    return DataLoader(Gestures(), batch_size=3)


def fixed() -> DataLoader:
    return DataLoader(Gestures(), batch_size=3, collate_fn=pad)
