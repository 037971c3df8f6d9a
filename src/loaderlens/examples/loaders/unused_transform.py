"""A transform's result is dropped.

The samples come as they are stored, whatever transform is set.

A transform returns a new value and leaves its input as it was, and torch never calls one itself.

Return what the transform returns.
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
    return image / 255


class Photos(Dataset):
    def __init__(self) -> None:
        self.transform = to_float

    def __len__(self) -> int:
        return 8

    def __getitem__(self, index: int) -> Tensor:
        image = photo(index)
        self.transform(image)
        return image


class TransformedPhotos(Photos):
    def __getitem__(self, index: int) -> Tensor:
        return self.transform(photo(index))


def broken() -> DataLoader:
    return DataLoader(Photos(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(TransformedPhotos(), batch_size=4)
