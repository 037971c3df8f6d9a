"""`collate_fn` leaves samples out.

Batches come in uneven sizes, and nobody counts what is missing.

torch passes on whatever `collate_fn` returns. It does not fetch more samples to fill the batch.

Leave the unusable samples out before the loader, with a `Subset`.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Subset

BLANK = {1, 4, 6}


class Pages(Dataset):
    def __len__(self) -> int:
        return 12

    def __getitem__(self, index: int) -> Tensor | None:
        return None if index in BLANK else torch.arange(5.0) + index


def skip_blank(samples: list[Tensor | None]) -> Tensor:
    return torch.stack([sample for sample in samples if sample is not None])


def broken() -> DataLoader:
    return DataLoader(Pages(), batch_size=4, collate_fn=skip_blank)


def fixed() -> DataLoader:
    usable = [index for index in range(12) if index not in BLANK]
    return DataLoader(Subset(Pages(), usable), batch_size=3)
