"""A field's dtype differs between samples.

The dtype changes from batch to batch. In a worker, values can be cut down to fit, or the batch
fails.

The first sample of each batch decides how a field is collated, and in a worker also the dtype
of the result.

Give the field one dtype in the dataset.
"""

from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

RATINGS = [4, 2, 5, 3, 4.5, 1, 2, 5, 3]


class Reviews(Dataset):
    def __len__(self) -> int:
        return len(RATINGS)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"review": index, "rating": torch.tensor(RATINGS[index])}


class FloatReviews(Reviews):
    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"review": index, "rating": torch.tensor(RATINGS[index], dtype=torch.float32)}


def broken() -> DataLoader:
    return DataLoader(Reviews(), batch_size=3)


def fixed() -> DataLoader:
    return DataLoader(FloatReviews(), batch_size=3)
