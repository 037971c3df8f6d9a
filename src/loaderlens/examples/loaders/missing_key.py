"""A sample lacks a key that the others have.

The loader fails with a bare `KeyError`.

Default collation looks up each key of the batch's first sample in all the others.

Give every sample every key, with a flag that says whether the value is real.
"""

from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset


class Rooms(Dataset):
    def __len__(self) -> int:
        return 8

    def __getitem__(self, index: int) -> dict[str, Any]:
        sample = {"colour": torch.full((3, 2, 2), index / 8)}
        if index != 5:
            sample["depth"] = torch.full((2, 2), index + 1.0)
        return sample


class CompleteRooms(Rooms):
    def __getitem__(self, index: int) -> dict[str, Any]:
        sample = super().__getitem__(index)
        return {"depth": torch.zeros(2, 2), "has_depth": "depth" in sample, **sample}


def broken() -> DataLoader:
    return DataLoader(Rooms(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(CompleteRooms(), batch_size=4)
