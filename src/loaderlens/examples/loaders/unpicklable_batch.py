"""A batch cannot be sent back from a worker.

The worker prints a pickling error, and the loop waits for a batch that never comes.

Batches are pickled by a background thread of the worker. An error there is printed and reaches
nobody.

Put only data in a sample: the numbers that a function needs, not the function.
"""

import multiprocessing
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset


class Prices(Dataset):
    def __len__(self) -> int:
        return 4

    def __getitem__(self, index: int) -> dict[str, Any]:
        scale = index + 2
        return {"price": torch.arange(3.0) / scale, "undo": lambda price: price * scale}


class PlainPrices(Prices):
    def __getitem__(self, index: int) -> dict[str, Any]:
        scale = index + 2
        return {"price": torch.arange(3.0) / scale, "scale": scale}


def broken() -> DataLoader:
    # The timeout also covers the worker's start, which takes seconds unless it is forked.
    timeout = 2 if multiprocessing.get_start_method() == "fork" else 20
    return DataLoader(Prices(), batch_size=2, num_workers=1, collate_fn=list, timeout=timeout)


def fixed() -> DataLoader:
    return DataLoader(PlainPrices(), batch_size=2, num_workers=1, collate_fn=list)
