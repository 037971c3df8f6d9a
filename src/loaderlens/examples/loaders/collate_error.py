"""Your `collate_fn` raised.

One batch fails, and the traceback does not say which samples it held.

torch calls `collate_fn` with whatever the dataset returned. Here one sample has no boxes, which
the function did not expect.

Make the function handle that input.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


class Streets(Dataset):
    def __len__(self) -> int:
        return 9

    def __getitem__(self, index: int) -> Tensor:
        boxes = 0 if index == 7 else 2
        return torch.arange(boxes * 4.0).reshape(boxes, 4) + index


def first_box(samples: list[Tensor]) -> Tensor:
    return torch.stack([boxes[0] for boxes in samples])


def first_box_or_zeros(samples: list[Tensor]) -> Tensor:
    return torch.stack([boxes[0] if len(boxes) else torch.zeros(4) for boxes in samples])


def broken() -> DataLoader:
    return DataLoader(Streets(), batch_size=3, collate_fn=first_box)


def fixed() -> DataLoader:
    return DataLoader(Streets(), batch_size=3, collate_fn=first_box_or_zeros)
