"""`inspect` on real libraries' transforms, for none of which it has any code."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import Subset

import loaderlens as ll
from tests.inspection.datasets import Calls, row
from tests.stacks import parts
from tests.stacks.image_files import photos, write_class_folders


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_class_folders(tmp_path_factory.mktemp("photos"))


def outline(seen):
    """The names of the steps that are no lines, indented by depth."""
    calls = seen.steps[seen.steps.source.isna()]
    least = calls.depth.min()
    return [" " * (depth - least) + name for depth, name in calls[["depth", "name"]].values]


def parameters(seen, name):
    return next(s.parameters for s in seen.recording.inspections[0].steps if s.name == name)


def test_torchvision_v1(folder):
    from torchvision import datasets
    from torchvision import transforms as T

    chain = T.Compose([T.Resize(24), T.RandomHorizontalFlip(1), T.functional.to_tensor])
    seen = ll.inspect(Subset(datasets.ImageFolder(folder, chain), [9]))
    assert outline(seen) == [
        "default_loader",
        "Compose",
        " Resize",
        " RandomHorizontalFlip",
        " to_tensor",
    ]
    assert seen.steps.random.tolist() == [False, True, False, True, False]
    assert parameters(seen, "Resize")["interpolation"] == "BILINEAR"
    assert repr(seen).startswith("Subset[0] → ImageFolder[9]")
    assert "flipped left to right" in repr(seen)


def test_torchvision_v2_with_an_image_and_its_mask():
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    def fetch(self, index):
        mask = tv_tensors.Mask(torch.eye(40, dtype=torch.uint8))
        return self.chain(self.photo, mask)

    chain = v2.Compose([v2.ToImage(), v2.RandomCrop(32), v2.ToDtype(torch.float32, scale=True)])
    dataset = Calls(fetch, chain=chain, photo=next(photos()))
    seen = ll.inspect(dataset)
    assert outline(seen)[1:] == [" " * 2 + "Compose"] + [
        " " * 3 + name for name in ("ToImage", "RandomCrop", "ToDtype")
    ]
    assert row(seen.steps, "RandomCrop").value_shape == (3, 32, 32)
    assert torch.equal(seen.sample[0], dataset[0][0])


def test_timm(folder):
    from timm.data import create_transform
    from torchvision import datasets

    dataset = datasets.ImageFolder(folder, create_transform(32, is_training=True, re_prob=1.0))
    seen = ll.inspect(dataset, 3)
    assert row(seen.steps, "RandomResizedCropAndInterpolation").random
    assert row(seen.steps, "RandomErasing").random
    assert parameters(seen, "Normalize")["mean"] == pytest.approx((0.485, 0.456, 0.406))
    assert torch.equal(seen.sample[0], dataset[3][0])


def test_albumentations_with_generators_of_its_own():
    import albumentations as A

    def fetch(self, index):
        return self.chain(image=np.array(self.photo), mask=np.eye(40, dtype=np.uint8))

    chain = A.Compose([A.RandomCrop(32, 32), A.GaussNoise(p=1), A.Normalize()])
    dataset = Calls(fetch, chain=chain, photo=next(photos()))
    seen = ll.inspect(dataset)
    calls = seen.steps[seen.steps.source.isna()][1:]
    assert calls.name.tolist() == ["Compose", "RandomCrop", "GaussNoise", "Normalize"]
    assert calls.random.tolist() == [True, True, True, False]
    assert np.array_equal(seen.sample["image"], dataset[0]["image"])


def test_monai_on_a_volume():
    from monai import data, transforms

    chain = transforms.Compose(
        [transforms.RandSpatialCropd("image", 16), transforms.ScaleIntensityd("image")]
    )
    dataset = data.Dataset([{"image": torch.rand(1, 24, 24, 24)}], chain)
    seen = ll.inspect(dataset)
    crop = row(seen.steps, "RandSpatialCropd")
    assert (crop.random, crop.value_shape) == (True, (1, 16, 16, 16))
    assert not row(seen.steps, "ScaleIntensityd").random
    assert torch.equal(seen.sample["image"], dataset[0]["image"])


def test_a_tokenizer_over_a_hugging_face_dataset():
    from datasets import Dataset

    def fetch(self, index):
        text = self.rows[index]["text"]
        return self.tokenizer(text, padding="max_length", max_length=24, return_tensors="pt")

    tokenizer, rows = parts.tokenizer(), Dataset.from_dict({"text": parts.texts()})
    steps = ll.inspect(Calls(fetch, tokenizer=tokenizer, rows=rows), 2).steps
    assert row(steps, "text").type == "str"
    assert row(steps, type(tokenizer).__name__).value_shape == (1, 24)


def test_hugging_faces_own_datasets_and_streams():
    def double(rows):
        rows["x"] = torch.tensor(rows["x"]) * 2
        return rows

    seen = ll.inspect(parts.table().with_transform(double), 3)
    assert row(seen.steps, "rows").maximum == 7
    assert ll.inspect(parts.stream(), 3).sample["id"] == 3


def test_a_functional_call_is_kept_with_its_line():
    from torchvision.transforms import functional

    def fetch(self, index):
        return functional.hflip(self.photo)

    photo = next(photos())
    (inspected,) = ll.inspect(Calls(fetch, photo=photo)).recording.inspections
    (call,) = inspected.steps[-1].library_calls
    assert (call.name, call.result) == ("hflip", inspected.sample)
    assert inspected.values[call.inputs["img"]].summary.type_name == Image.Image.__name__
