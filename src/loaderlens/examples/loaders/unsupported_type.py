"""Default collation does not know a type.

The loader fails with "batch must contain tensors, numpy arrays, numbers, dicts or lists".

There are rules for tensors, arrays, numbers, strings, mappings and sequences. There is none for
an image, a path or a dataclass.

Convert the value in the dataset, or write a `collate_fn`.
"""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset


class Swatches(Dataset):
    def __len__(self) -> int:
        return 6

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"image": Image.new("RGB", (5, 5), (40 * index, 20, 200)), "label": index % 2}


class TensorSwatches(Swatches):
    def __getitem__(self, index: int) -> dict[str, Any]:
        sample = super().__getitem__(index)
        pixels = torch.from_numpy(np.array(sample["image"]))
        return {**sample, "image": pixels.permute(2, 0, 1) / 255}


def broken() -> DataLoader:
    return DataLoader(Swatches(), batch_size=3)


def fixed() -> DataLoader:
    return DataLoader(TensorSwatches(), batch_size=3)
