"""A reshape scrambles the picture.

The shapes are right, but the model learns little, and a plotted sample is stripes or tiles.

A reshape keeps the numbers in their order. It does not move the channels to another axis.

Use `permute`, or numpy's `transpose`.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


def photo(number: int) -> Tensor:
    """A spot of light, as bytes of shape [3, 32, 32]."""
    rows, columns = torch.meshgrid(torch.arange(32), torch.arange(32), indexing="ij")
    light = 1 - torch.hypot(rows - 8.0 - number, columns - 8.0) / 40
    return (light * torch.tensor([255, 180, 90]).view(3, 1, 1)).byte()


def decoded(number: int) -> Tensor:
    """With the channels last, as from a file."""
    return photo(number).permute(1, 2, 0) / 255


class Photos(Dataset):
    def __len__(self) -> int:
        return 8

    def __getitem__(self, index: int) -> Tensor:
        image = decoded(index)
        return image.reshape(3, 32, 32)


class PermutedPhotos(Photos):
    def __getitem__(self, index: int) -> Tensor:
        return decoded(index).permute(2, 0, 1)


def broken() -> DataLoader:
    return DataLoader(Photos(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(PermutedPhotos(), batch_size=4)
