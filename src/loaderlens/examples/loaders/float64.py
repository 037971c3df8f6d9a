"""A field arrives as float64.

The model or the loss fails with a message about Double and Float.

Python floats and numpy's default floats have 64 bits, and collation keeps them all. A model's
weights have 32.

Make the field a float32 tensor in the dataset.
"""

from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset


class Loans(Dataset):
    def __len__(self) -> int:
        return 8

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"features": torch.arange(3.0) + index, "risk": index / 8}


class Float32Loans(Loans):
    def __getitem__(self, index: int) -> dict[str, Any]:
        sample = super().__getitem__(index)
        return {**sample, "risk": torch.tensor(sample["risk"], dtype=torch.float32)}


def broken() -> DataLoader:
    return DataLoader(Loans(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(Float32Loans(), batch_size=4)
