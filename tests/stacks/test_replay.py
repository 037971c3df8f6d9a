"""Real libraries' augmentations are replayed bit for bit, with no code for any of them."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset

import loaderlens as ll
from tests.stacks.image_files import photos


class Augmented(Dataset):
    def __init__(self, transform):
        self.photo, self.transform = next(photos()), transform

    def __len__(self):
        return 72

    def __getitem__(self, index):
        return self.transform(self.photo)


def with_torchvision(**options):
    from torchvision.transforms import v2

    chain = v2.Compose([v2.RandomResizedCrop(16), v2.RandAugment(), v2.PILToTensor()])
    return DataLoader(Augmented(chain), **options)


def with_timm(**options):
    from timm.data import create_transform

    chain = create_transform(16, is_training=True, auto_augment="rand-m9", re_prob=0.5)
    return DataLoader(Augmented(chain), **options)


def with_albumentations(**options):
    import albumentations as A

    either = A.OneOf([A.GaussNoise(), A.RandomBrightnessContrast()], p=1)
    chain = A.Compose([A.RandomCrop(16, 16), A.HorizontalFlip(), either])
    return DataLoader(Augmented(lambda photo: chain(image=np.array(photo))["image"]), **options)


def with_monai(**options):
    from monai import data
    from monai import transforms as T

    chain = T.Compose([T.RandSpatialCrop(8), T.RandFlip(0.5), T.RandGaussianNoise(1)])
    return data.DataLoader(data.Dataset(list(torch.rand(72, 1, 12, 12)), chain), **options)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("make", [with_torchvision, with_timm, with_albumentations, with_monai])
def test_a_late_batch_of_a_later_epoch_is_exact(make, workers):
    loader, batches = make(batch_size=2, shuffle=True, num_workers=workers), []
    with ll.watch() as watched:
        for batch in (batch for _ in range(2) for batch in loader):
            batches.append(batch)
            torch.rand(1000), np.random.beta(1, 1)
    for step in (3, 70):
        replay = watched.traces[0].replay(step=step)
        assert replay.exact, replay.reasons
        assert torch.equal(replay.batch, batches[step])
    seen = replay.inspect(1)
    assert np.array_equal(seen.sample, replay.samples[1])
    assert seen.steps.random.any()
