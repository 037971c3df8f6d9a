"""Pipelines as real projects have them. None may get more than a note."""

import random

import numpy as np
import pytest
from torch.utils.data import get_worker_info

from tests.rules.sample.scripts import alarms_of, collate_lists, dataset_of, write
from tests.stacks.test_sample_faults import ARRAYS, IMAGENET, PIL, SETUP

FINISH = "\nreturn TF.to_tensor(image), torch.as_tensor(np.array(mask)).long()"
PIPELINES = {
    "detection with v2": (
        """
        boxes = tv_tensors.BoundingBoxes(
            [[4, 5, 30, 31 + i]] * (1 + i % 2), format="XYXY", canvas_size=(48, 48)
        )
        target = {"boxes": boxes, "labels": torch.ones(len(boxes), dtype=torch.int64)}
        return self.transforms(tv_tensors.Image(photo(i)), target)
        """,
        """
        self.transforms = v2.Compose(
            [
                v2.RandomPhotometricDistort(),
                v2.RandomZoomOut(),
                v2.RandomHorizontalFlip(),
                v2.ToDtype(torch.float32, scale=True),
            ]
        )
        """,
    ),
    "detection by hand": (
        """
        image, boxes = TF.to_tensor(photo(i)), torch.tensor([[4.0, 5, 30, 31 + i]])
        if random.random() < 0.5:
            image = TF.hflip(image)
            boxes[:, [0, 2]] = 48 - boxes[:, [2, 0]]
        return self.jitter(image), boxes
        """,
        "self.jitter = T.Compose([T.ColorJitter(0.4, 0.4), T.RandomErasing(1)])",
    ),
    "detection with albumentations": (
        """
        out = self.t(image=np.array(photo(i)), bboxes=[[4, 5, 30, 31 + i]], labels=[1])
        return out["image"], torch.tensor(out["bboxes"], dtype=torch.float32)
        """,
        """
        self.t = A.Compose(
            [A.HorizontalFlip(), A.Affine(rotate=(-20, 20)), A.Normalize(), A.ToTensorV2()],
            bbox_params=A.BboxParams("pascal_voc", label_fields=["labels"]),
        )
        """,
    ),
    "segmentation with shared parameters": (
        PIL + "box = T.RandomResizedCrop.get_params(image, (0.3, 1), (0.75, 1.33))\n"
        "image = TF.resized_crop(image, *box, (32, 32))\n"
        "mask = TF.resized_crop(mask, *box, (32, 32), T.InterpolationMode.NEAREST)\n"
        "angle = random.uniform(-30, 30)\n"
        "image, mask = TF.rotate(image, angle), TF.rotate(mask, angle, fill=255)\n"
        "if random.random() < 0.5:\n    image, mask = TF.hflip(image), TF.hflip(mask)\n"
        "image = self.colour(image)" + FINISH,
        "self.colour = T.Compose([T.ColorJitter(0.5, 0.5), T.RandomSolarize(128), "
        "T.GaussianBlur(5)])",
    ),
    "segmentation with a shared seed": (
        PIL + "seed = random.randrange(2**31)\ntorch.manual_seed(seed)\nimage = self.t(image)\n"
        "torch.manual_seed(seed)\nmask = self.u(mask)" + FINISH,
        """
        both = [T.RandomCrop(32), T.RandomHorizontalFlip(), T.RandomRotation(40)]
        self.t, self.u = T.Compose([*both, T.ColorJitter(0.4)]), T.Compose(both)
        """,
    ),
    "segmentation with v2": (
        PIL + "return self.t(tv_tensors.Image(image), tv_tensors.Mask(mask))",
        f"""
        self.t = v2.Compose(
            [
                v2.RandomResizedCrop(32),
                v2.RandomHorizontalFlip(),
                v2.RandomRotation(30),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize({IMAGENET}),
            ]
        )
        """,
    ),
    "segmentation with albumentations": (
        ARRAYS + "out = self.t(image=image, mask=mask)\nreturn out['image'], out['mask'].long()",
        """
        self.t = A.Compose(
            [
                A.Resize(64, 64),
                A.RandomCrop(40, 40),
                A.D4(),
                A.OneOf([A.ElasticTransform(), A.GridDistortion()]),
                A.GaussNoise(),
                A.CoarseDropout(),
                A.Normalize(),
                A.ToTensorV2(),
            ]
        )
        """,
    ),
    "segmentation replayed": (
        ARRAYS + "out = self.t(image=image)\n"
        "return out['image'], A.ReplayCompose.replay(out['replay'], image=mask)['image']",
        "self.t = A.ReplayCompose([A.RandomCrop(32, 32), A.HorizontalFlip()])",
    ),
    "binary mask and its borders": (
        """
        mask = cv2.resize(np.array(regions(i, (0, 255))), (64, 64))
        mask = (mask / 255 > 0.5).astype(np.float32)
        weights = cv2.GaussianBlur(mask, (9, 9), 2)
        return TF.to_tensor(photo(i, (64, 64))), mask, weights
        """,
    ),
    "depth": (
        """
        image, depth = np.array(photo(i)), np.array(photo(i + 1).convert("L"), np.uint16) * 30
        depth = cv2.resize(depth.astype(np.float32) / 1000, (32, 32))
        image = cv2.resize(image, (32, 32))
        if np.random.rand() < 0.5:
            image, depth = image[:, ::-1].copy(), depth[:, ::-1].copy()
        return TF.to_tensor(image), torch.from_numpy(depth)[None]
        """,
    ),
    "contrastive": (
        "image = photo(i)\nreturn self.t(image), self.t(image), self.t(photo(i)), self.t(photo(i "
        "+ 3))",
        f"""
        self.t = T.Compose(
            [
                T.RandomResizedCrop(32),
                T.RandomHorizontalFlip(),
                T.RandomGrayscale(0.5),
                T.RandAugment(),
                T.ToTensor(),
                T.Normalize({IMAGENET}),
            ]
        )
        """,
    ),
    "super-resolution": (
        """
        high, low = np.array(photo(i, (96, 96))), np.array(photo(i))
        top, left = random.randrange(24), random.randrange(24)
        low = low[top : top + 24, left : left + 24]
        high = high[2 * top : 2 * top + 48, 2 * left : 2 * left + 48]
        turns = random.randrange(4)
        low, high = (np.rot90(each, turns).copy() for each in (low, high))
        return TF.to_tensor(low), TF.to_tensor(high)
        """,
    ),
    "audio": (
        """
        wave = torch.sin(torch.arange(4000) * (0.05 + i / 30)) + torch.randn(4000) / 50
        power = torch.stft(wave, 128, window=torch.hann_window(128), return_complex=True).abs()
        spectrogram = (power + 1e-6).log()[None]
        start = random.randrange(50)
        spectrogram[:, start : start + 8] = 0
        return self.t(spectrogram.repeat(3, 1, 1)), i % 2
        """,
        "self.t = T.Normalize([-4.27], [4.57])",
    ),
    "medical volumes": (
        """
        scan = (
            np.stack([np.float32(photo(i + n, (32, 32)).convert("L")) for n in range(20)]) * 4 - 500
        )
        return self.t(
            {"image": scan[None], "label": np.digitize(scan, [-300, 100])[None].astype(np.uint8)}
        )
        """,
        """
        from monai import transforms as M
        keys = ["image", "label"]
        self.t = M.Compose(
            [
                M.ScaleIntensityRanged("image", -500, 500, 0, 1, clip=True),
                M.RandSpatialCropd(keys, (16, 24, 24)),
                M.RandFlipd(keys, 0.5, 2),
                M.RandRotate90d(keys, 0.5, spatial_axes=(1, 2)),
                M.RandAffined(keys, prob=0.7, rotate_range=0.4, mode=("bilinear", "nearest")),
                M.RandGaussianNoised("image", 0.5),
            ]
        )
        """,
    ),
    "table": (
        "row = self.table.iloc[i]\n"
        "return torch.tensor(row.values[:-1], dtype=torch.float32), int(row.values[-1] > 0)",
        "import pandas as pd\nself.table = pd.DataFrame(np.random.default_rng(0).normal(size=(8, "
        "8)))",
    ),
    "tokenised text": (
        """
        encoded = self.tokenizer(
            self.texts[i], padding="max_length", max_length=12, truncation=True, return_tensors="pt"
        )
        return {key: ids.squeeze(0) for key, ids in encoded.items()}, i % 2
        """,
        """
        from tests.stacks.parts import tokenizer
        self.tokenizer, self.texts = tokenizer(), ["a b " * (1 + n) for n in range(8)]
        """,
    ),
    "video": (
        """
        clip = torch.stack([TF.pil_to_tensor(photo(i + n)) for n in range(6)])
        return self.t(clip).permute(1, 0, 2, 3), i % 2
        """,
        "self.t = v2.Compose([v2.RandomCrop(32), v2.RandomHorizontalFlip(), "
        "v2.ToDtype(torch.float32, True)])",
    ),
    "digits from CSV rows": (
        "image = self.rows[i].reshape(28, 28, 1).astype(np.uint8)\nreturn self.t(image), i % 2",
        """
        self.rows = np.stack(
            [np.int64(regions(n, (0, 90, 255), (28, 28))).ravel() for n in range(8)]
        )
        self.t = T.Compose(
            [T.ToPILImage(), T.Resize(32), T.ToTensor(), T.Normalize([0.13], [0.31])]
        )
        """,
    ),
    "rows of colour planes": (
        "image = self.rows[i].reshape(3, 32, 32)\n"
        "return self.t(Image.fromarray(image.transpose(1, 2, 0))), i % 2",
        """
        self.rows = np.stack(
            [np.array(photo(n, (32, 32))).transpose(2, 0, 1).ravel() for n in range(8)]
        )
        self.t = T.Compose([T.RandomCrop(32, 4), T.ToTensor()])
        self.undo = T.ToPILImage()
        """,
    ),
    "patches": (
        """
        image = TF.to_tensor(photo(i, (64, 64)))
        patches = image.unfold(1, 16, 16).unfold(2, 16, 16).permute(1, 2, 0, 3, 4)
        return patches.reshape(16, 3, 16, 16), patches.reshape(16, -1), image.reshape(3, -1).T
        """,
    ),
}


def seed_albumentations(worker_id):
    info = get_worker_info()
    info.dataset.t.set_random_state(np.random.default_rng(info.seed), random.Random(info.seed))


def seed_monai(worker_id):
    info = get_worker_info()
    info.dataset.t.set_random_state(seed=info.seed % 2**32)


# These libraries keep generators of their own, so unseeded workers do draw alike.
SEEDING = {
    "detection with albumentations": seed_albumentations,
    "segmentation with albumentations": seed_albumentations,
    "segmentation replayed": seed_albumentations,
    "medical volumes": seed_monai,
}


def test_a_transforms_notes_on_its_last_call_are_not_stored_data(tmp_path):
    body, init = PIPELINES["detection with albumentations"]
    always = init.replace("rotate=(-20, 20)", "rotate=(-20, 20), p=1")
    script = write(tmp_path, body, always, setup=SETUP)
    assert alarms_of(dataset_of(script), epochs=3, num_workers=0) == []


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", PIPELINES)
def test_a_healthy_pipeline_gets_no_alarm(name, workers, tmp_path):
    script = write(tmp_path, *PIPELINES[name], setup=SETUP + "from torchvision import tv_tensors")
    collate_fn = collate_lists if name == "detection with v2" else None
    context = "fork" if workers else None
    options = {"num_workers": workers, "multiprocessing_context": context, "collate_fn": collate_fn}
    options["worker_init_fn"] = SEEDING.get(name)
    found = alarms_of(dataset_of(script), epochs=2, shuffle=True, **options)
    assert [(each.kind, each.message) for each in found] == []
