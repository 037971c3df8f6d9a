"""A list comes back grouped by position.

A batch of 5 lists of 3 numbers is a list of 3 tensors of 5, and `.to(device)` fails on it.

Default collation treats a list as a record with one field for each position, just as it treats
`(image, label)`.

Return a tensor.
"""

from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset


class Wines(Dataset):
    def __len__(self) -> int:
        return 10

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"scores": [11 + index, 3, 2 * index], "grade": index % 2}


class TensorWines(Wines):
    def __getitem__(self, index: int) -> dict[str, Any]:
        sample = super().__getitem__(index)
        return {**sample, "scores": torch.tensor(sample["scores"])}


def broken() -> DataLoader:
    return DataLoader(Wines(), batch_size=5)


def fixed() -> DataLoader:
    return DataLoader(TensorWines(), batch_size=5)
