"""A key vanishes from the batch.

Some samples have an extra key, and the batch does not.

Default collation takes its keys from the first sample of the batch, and ignores any others.

Give every sample every key, with a default where there is no value.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


class Claims(Dataset):
    def __len__(self) -> int:
        return 8

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        sample = {"features": torch.arange(3.0) + index}
        if index in (2, 5, 7):
            sample["weight"] = torch.tensor(4.0)
        return sample


class WeightedClaims(Claims):
    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return {"weight": torch.tensor(1.0), **super().__getitem__(index)}


def broken() -> DataLoader:
    return DataLoader(Claims(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(WeightedClaims(), batch_size=4)
