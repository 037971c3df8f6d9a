"""Lists of different lengths cannot be collated.

The loader fails with "each element in list of batch should be of equal size", and names no
field.

Default collation groups lists by position, which needs the same positions in every sample.

Turn the list into a tensor of fixed size, or keep the lists as they are in a `collate_fn`.
"""

from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

TAGS = [[0, 1], [2], [1, 3], [0, 4], [2, 3], [0, 2, 3]]


class Articles(Dataset):
    def __len__(self) -> int:
        return len(TAGS)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"article": index, "tags": TAGS[index]}


class MultiHotArticles(Articles):
    def __getitem__(self, index: int) -> dict[str, Any]:
        flags = torch.zeros(5)
        flags[TAGS[index]] = 1
        return {"article": index, "tags": flags}


def broken() -> DataLoader:
    return DataLoader(Articles(), batch_size=3)


def fixed() -> DataLoader:
    return DataLoader(MultiHotArticles(), batch_size=3)
