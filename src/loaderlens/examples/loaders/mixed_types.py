"""A field's type differs between samples.

The loader fails with a message such as "expected Tensor as element 2", in some batches only.

The first sample of a batch picks the rule for a field, and that rule is applied to all the
others.

Convert the field to one type at the end of `__getitem__`.
"""

from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


class Patches(Dataset):
    def __len__(self) -> int:
        return 8

    def __getitem__(self, index: int) -> dict[str, Any]:
        patch = torch.arange(4.0).reshape(2, 2) + index
        return {"patch": np.roll(patch.numpy(), 1) if index == 6 else patch}


class TensorPatches(Patches):
    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"patch": torch.as_tensor(super().__getitem__(index)["patch"])}


def broken() -> DataLoader:
    return DataLoader(Patches(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(TensorPatches(), batch_size=4)
