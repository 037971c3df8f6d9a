"""An image and its mask are flipped apart.

The loss stays high, and the predicted masks are blurred or symmetric.

Each call of a random transform draws anew, so half of the masks no longer fit their images.

Draw once, and apply that draw to both.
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


class RandomFlip:
    def __call__(self, picture: Tensor) -> Tensor:
        return picture.flip(-1) if torch.rand(()) < 0.5 else picture


class Scenes(Dataset):
    flip = RandomFlip()

    def __len__(self) -> int:
        return 8

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        image, mask = photo(index), regions(index)
        image = self.flip(image)
        mask = self.flip(mask)
        return image / 255, mask.long()


class AlignedScenes(Scenes):
    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        image, mask = photo(index), regions(index)
        if torch.rand(()) < 0.5:
            image, mask = image.flip(-1), mask.flip(-1)
        return image / 255, mask.long()


def broken() -> DataLoader:
    return DataLoader(Scenes(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(AlignedScenes(), batch_size=4)
