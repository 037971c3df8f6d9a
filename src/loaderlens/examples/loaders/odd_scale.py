"""Pixels are scaled twice.

The model learns slowly or not at all, and the pictures look black.

Nothing checks a range, so `/ 255` also divides what `ToTensor` or the like has scaled already.

Scale once.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


def photo(number: int) -> Tensor:
    """A spot of light, as bytes of shape [3, 32, 32]."""
    rows, columns = torch.meshgrid(torch.arange(32), torch.arange(32), indexing="ij")
    light = 1 - torch.hypot(rows - 8.0 - number, columns - 8.0) / 40
    return (light * torch.tensor([255, 180, 90]).view(3, 1, 1)).byte()


def to_float(image: Tensor) -> Tensor:
    return image.float().div(255)


class Photos(Dataset):
    def __len__(self) -> int:
        return 8

    def __getitem__(self, index: int) -> Tensor:
        image = to_float(photo(index))
        return image / 255


class ScaledOnce(Photos):
    def __getitem__(self, index: int) -> Tensor:
        return to_float(photo(index))


def broken() -> DataLoader:
    return DataLoader(Photos(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(ScaledOnce(), batch_size=4)
