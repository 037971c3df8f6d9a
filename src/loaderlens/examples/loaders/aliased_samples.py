"""All samples of a batch are one object.

Every row of a batch is a copy of its last row, while the labels still differ.

torch fetches all samples of a batch first, and copies them only afterwards. By then a reused
buffer holds the last one.

Return a new object for each sample, or a copy of the buffer.
"""

from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset


class Signals(Dataset):
    def __init__(self) -> None:
        self.buffer = np.zeros(5, dtype=np.float32)

    def __len__(self) -> int:
        return 12

    def __getitem__(self, index: int) -> dict[str, Any]:
        self.buffer[:] = np.arange(5) + 10 * index
        return {"signal": self.buffer, "label": index}


class CopiedSignals(Signals):
    def __getitem__(self, index: int) -> dict[str, Any]:
        sample = super().__getitem__(index)
        return {**sample, "signal": sample["signal"].copy()}


def broken() -> DataLoader:
    return DataLoader(Signals(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(CopiedSignals(), batch_size=4)
