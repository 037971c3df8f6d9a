"""A sample or a field is `None`.

The loader fails with a message about `NoneType`, or, among strings, passes the `None` on to
fail later.

Default collation has no rule for `None`. It does not look at strings at all, so a `None` hides
among them unless it comes first.

Return a real value, or leave those samples out.
"""

from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset


class Captions(Dataset):
    def __init__(self, fallback: str | None) -> None:
        self.captions = {index: f"photo {index}" for index in (0, 1, 2, 3, 5)}
        self.fallback = fallback

    def __len__(self) -> int:
        return 6

    def __getitem__(self, index: int) -> dict[str, Any]:
        caption = self.captions.get(index, self.fallback)
        return {"image": torch.full((2, 2), float(index)), "caption": caption}


def broken() -> DataLoader:
    return DataLoader(Captions(fallback=None), batch_size=3)


def fixed() -> DataLoader:
    return DataLoader(Captions(fallback="untitled"), batch_size=3)
