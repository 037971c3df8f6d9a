"""A sample holds NaN or infinity.

The loss turns to NaN at one batch, and stays there.

Dividing a tensor by zero raises no error, and the loader does not look at values. Here a flat
signal is divided by its own range.

Guard the division, or mend the sample.
"""

from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset


class Signals(Dataset):
    def __init__(self, floor: float) -> None:
        self.floor = floor

    def __len__(self) -> int:
        return 12

    def __getitem__(self, index: int) -> dict[str, Any]:
        raw = torch.ones(5) if index == 7 else torch.arange(5.0) ** (1 + index / 4)
        spread = (raw.max() - raw.min()).clamp(min=self.floor)
        return {"signal": (raw - raw.min()) / spread, "label": index % 2}


def broken() -> DataLoader:
    return DataLoader(Signals(floor=0.0), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(Signals(floor=1e-6), batch_size=4)
