"""Validation samples are also trained on.

The validation score is excellent, and new data does much worse.

Each call of `random_split` draws a new order, so the parts of two calls overlap.

Split once, and build both loaders from that result.
"""

import torch
from torch.utils.data import DataLoader, Subset, TensorDataset, random_split

ROWS = TensorDataset(torch.randn(40, 4, generator=torch.Generator().manual_seed(0)))


def split(seed: int) -> list[Subset]:
    return random_split(ROWS, [32, 8], torch.Generator().manual_seed(seed))


def broken() -> dict[str, DataLoader]:
    train, _ = split(seed=1)
    _, val = split(seed=2)
    return {"train": DataLoader(train, 8, shuffle=True), "val": DataLoader(val, 8)}


def fixed() -> dict[str, DataLoader]:
    train, val = split(seed=1)
    return {"train": DataLoader(train, 8, shuffle=True), "val": DataLoader(val, 8)}
