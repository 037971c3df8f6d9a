"""Small datasets whose steps are known."""

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset


class Calls(Dataset):
    """Its `__getitem__` is the function that it is given."""

    def __init__(self, fetch, length=20, **attributes):
        self.fetch, self.length = fetch, length
        vars(self).update(attributes)

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.fetch(self, index)


class Chain:
    def __init__(self, *transforms):
        self.transforms = transforms

    def __call__(self, image):
        for transform in self.transforms:
            image = transform(image)
        return image


class Flip:
    def __init__(self, p=1.0):
        self.p, self.generator = p, np.random.default_rng(0)

    def __call__(self, image):
        return image.flip(-1) if self.generator.random() < self.p else image


class Photos(Dataset):
    def __init__(self, transform=None):
        seeded = torch.Generator().manual_seed(0)
        self.images = torch.randint(256, (20, 3, 24, 32), dtype=torch.uint8, generator=seeded)
        self.transform = transform or Chain(Flip(), lambda image: image / 255)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        image = self.images[index]
        label = index % 3
        if label > 5:
            label = 5
        image = self.transform(image)
        return {"image": image, "label": label}


class Counting(IterableDataset):
    def __init__(self, count=5):
        self.count, self.given = count, 0

    def __iter__(self):
        for number in range(self.count):
            row = torch.full((4,), float(number))
            self.given += 1
            yield row * 2


def row(steps, name):
    """The first row of that name."""
    return steps[steps.name == name].iloc[0]
