"""A mask's classes are scaled like pixels.

The loss falls to nothing, and the model predicts only the background.

Divided by 255, as by `ToTensor`, each class is a fraction, and `long()` makes all of them 0.

Keep a mask's numbers whole, and resize it by its nearest neighbour.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


def photo(number: int) -> Tensor:
    """A spot of light, as bytes of shape [3, 32, 32]."""
    rows, columns = torch.meshgrid(torch.arange(32), torch.arange(32), indexing="ij")
    light = 1 - torch.hypot(rows - 8.0 - number, columns - 8.0) / 40
    return (light * torch.tensor([255, 180, 90]).view(3, 1, 1)).byte()


def regions(number: int) -> Tensor:
    """The classes 0, 1 and 2, from dark to light."""
    return torch.bucketize(photo(number)[:1], torch.tensor([150, 210])).byte()


class Scenes(Dataset):
    def __len__(self) -> int:
        return 8

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        image, mask = photo(index), regions(index)
        image, mask = image / 255, mask / 255
        return image, mask.long()


class WholeScenes(Scenes):
    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return photo(index) / 255, regions(index).long()


def broken() -> DataLoader:
    return DataLoader(Scenes(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(WholeScenes(), batch_size=4)
