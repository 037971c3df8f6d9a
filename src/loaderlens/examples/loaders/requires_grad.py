"""A worker cannot batch tensors that require grad.

The loader works with `num_workers=0`, and fails with workers.

A worker stacks samples straight into shared memory, and gradients cannot follow them into
another process.

Compute the field under `torch.no_grad()`, or call `.detach()`.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


class Codes(Dataset):
    def __init__(self) -> None:
        self.encoder = torch.nn.Linear(2, 3)

    def __len__(self) -> int:
        return 6

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return {"code": self.encoder(torch.tensor([index, 1.0]))}


class DetachedCodes(Codes):
    def __getitem__(self, index: int) -> dict[str, Tensor]:
        with torch.no_grad():
            return super().__getitem__(index)


def broken() -> DataLoader:
    return DataLoader(Codes(), batch_size=3, num_workers=1)


def fixed() -> DataLoader:
    return DataLoader(DetachedCodes(), batch_size=3, num_workers=1)
