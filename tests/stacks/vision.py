"""Healthy image pipelines, written as each library's users write them."""

import albumentations
import cv2
import h5py
import numpy as np
import skimage
import timm.data
import torch
from torch.utils.data import DataLoader, Dataset, default_collate, get_worker_info
from torchvision import transforms, tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.io import decode_image
from torchvision.models import ResNet18_Weights
from torchvision.transforms import v2

from tests.stacks.image_files import (
    CLASSES,
    write_class_folders,
    write_hdf5,
    write_images_and_masks,
)

SIZE = 32
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def torchvision_v1(folder, **options):
    transform = transforms.Compose(
        [
            transforms.RandomResizedCrop(SIZE),
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(0.4, 0.4, 0.4),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )
    dataset = ImageFolder(write_class_folders(folder), transform)
    return DataLoader(dataset, 4, shuffle=True, **options)


def torchvision_evaluation(folder, **options):
    preset = ResNet18_Weights.DEFAULT.transforms(crop_size=SIZE, resize_size=SIZE + 4)
    return DataLoader(ImageFolder(write_class_folders(folder), preset), 4, **options)


def torchvision_v2(folder, **options):
    transform = v2.Compose(
        [
            v2.ToImage(),
            v2.RandomResizedCrop(SIZE, antialias=True),
            v2.RandomHorizontalFlip(),
            v2.TrivialAugmentWide(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(MEAN, STD),
            v2.RandomErasing(0.1),
        ]
    )
    dataset = ImageFolder(write_class_folders(folder), transform)
    return DataLoader(dataset, 4, shuffle=True, **options)


def collate_and_mix(samples):
    mix = v2.RandomChoice([v2.CutMix(num_classes=len(CLASSES)), v2.MixUp(num_classes=len(CLASSES))])
    return mix(*default_collate(samples))


def torchvision_v2_mixup(folder, **options):
    return torchvision_v2(folder, collate_fn=collate_and_mix, **options)


class ImagesAndMasks(Dataset):
    def __init__(self, folder, transform=None):
        self.pairs = write_images_and_masks(folder)
        self.transform = transform

    def __len__(self):
        return len(self.pairs)


class Detection(ImagesAndMasks):
    def __getitem__(self, index):
        image = tv_tensors.Image(decode_image(self.pairs[index][0]))
        corners = [[4 * box, 3 * box, 4 * box + 20, 3 * box + 24] for box in range(1 + index % 4)]
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=image.shape[-2:])
        labels = 1 + (index + torch.arange(len(boxes))) % len(CLASSES)
        return self.transform(image, {"boxes": boxes, "labels": labels, "image_id": index})


def collate_as_tuples(samples):
    return tuple(zip(*samples, strict=True))


def torchvision_v2_detection(folder, **options):
    transform = v2.Compose(
        [
            v2.RandomPhotometricDistort(p=1),
            v2.RandomIoUCrop(),
            v2.RandomHorizontalFlip(),
            v2.SanitizeBoundingBoxes(),
            v2.ToDtype(torch.float32, scale=True),
        ]
    )
    dataset = Detection(folder, transform)
    return DataLoader(dataset, 4, shuffle=True, collate_fn=collate_as_tuples, **options)


def timm_transform(folder, **options):
    transform = timm.data.create_transform(
        SIZE, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25, re_mode="pixel"
    )
    dataset = timm.data.ImageDataset(str(write_class_folders(folder)), transform=transform)
    return DataLoader(dataset, 4, shuffle=True, drop_last=True, **options)


def timm_loader(folder, num_workers):
    """A PrefetchLoader, which wraps a DataLoader and normalises its uint8 batches."""
    return timm.data.create_loader(
        timm.data.ImageDataset(str(write_class_folders(folder))),
        input_size=(3, SIZE, SIZE),
        batch_size=4,
        is_training=True,
        device=torch.device("cpu"),
        num_workers=num_workers,
        persistent_workers=num_workers > 0,
    )


class Segmentation(ImagesAndMasks):
    def __getitem__(self, index):
        image_path, mask_path = self.pairs[index]
        image = cv2.cvtColor(cv2.imread(image_path), cv2.COLOR_BGR2RGB)
        augmented = self.transform(image=image, mask=cv2.imread(mask_path, cv2.IMREAD_GRAYSCALE))
        return augmented["image"], augmented["mask"].long()


def seed_albumentations(worker_id):
    """A Compose has generators of its own, which torch does not seed in a worker."""
    worker = get_worker_info()
    worker.dataset.transform.set_random_seed(worker.seed % 2**32)


def albumentations_masks(folder, **options):
    transform = albumentations.Compose(
        [
            albumentations.RandomResizedCrop((SIZE, SIZE), scale=(0.5, 1)),
            albumentations.HorizontalFlip(),
            albumentations.OneOf(
                [albumentations.RandomBrightnessContrast(), albumentations.GaussNoise()]
            ),
            albumentations.Normalize(MEAN, STD),
            albumentations.ToTensorV2(),
        ],
        seed=0,
    )
    dataset = Segmentation(folder, transform)
    return DataLoader(dataset, 4, shuffle=True, worker_init_fn=seed_albumentations, **options)


class Hdf5Images(Dataset):
    def __init__(self, path):
        self.path = path
        self.file = None
        with h5py.File(path) as file:
            self.length = len(file["labels"])

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        # Opened on first use, so that each worker has a handle of its own.
        if self.file is None:
            self.file = h5py.File(self.path)
        image = torch.from_numpy(self.file["images"][index]).permute(2, 0, 1)
        return image / 255, self.file["labels"][index]


def h5py_lazy(folder, **options):
    return DataLoader(Hdf5Images(write_hdf5(folder)), 4, shuffle=True, **options)


class RotatedImages(ImagesAndMasks):
    def __getitem__(self, index):
        image, mask = map(skimage.io.imread, self.pairs[index])
        angle = np.random.uniform(-15, 15)
        image = skimage.transform.resize(image, (SIZE, SIZE), anti_aliasing=True)
        image = skimage.transform.rotate(image, angle, mode="reflect")
        mask = skimage.transform.resize(mask, (SIZE, SIZE), order=0)
        mask = skimage.transform.rotate(mask, angle, mode="reflect", order=0)
        return {"image": image.transpose(2, 0, 1).astype(np.float32), "mask": mask.astype(np.int64)}


def scikit_image(folder, **options):
    return DataLoader(RotatedImages(folder), 4, shuffle=True, **options)
