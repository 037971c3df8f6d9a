"""The dataset raised.

The epoch stops, and the traceback does not say which sample was at fault. An error in a sampler
or `worker_init_fn` has this kind too.

A worker catches the exception and sends its text to the main process, which raises it when that
batch is due.

Run `dataset[index]` yourself to debug it; then mend the sample or leave it out.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

DEPTHS = ["1.5", "2.0", "2.5", "3.5", "4.0", "5.5", "6.0", "7,5", "8.0", "8.5", "9.0", "9.5"]


class Soundings(Dataset):
    def __init__(self, depths: list[str]) -> None:
        self.depths = depths

    def __len__(self) -> int:
        return len(self.depths)

    def __getitem__(self, index: int) -> Tensor:
        return torch.tensor([float(self.depths[index])])


def broken() -> DataLoader:
    return DataLoader(Soundings(DEPTHS), batch_size=3, num_workers=2)


def fixed() -> DataLoader:
    mended = [depth.replace(",", ".") for depth in DEPTHS]
    return DataLoader(Soundings(mended), batch_size=3, num_workers=2)
