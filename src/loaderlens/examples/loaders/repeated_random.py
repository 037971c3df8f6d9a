"""Workers or epochs draw the same random numbers.

Augmentations repeat: neighbouring batches get the same ones, and so does the next epoch.

torch gives `random`, `numpy.random` and `torch` a new seed in each worker and epoch. A
generator that the dataset holds is only copied, state and all.

Draw from one of those three, or seed your generator in a `worker_init_fn`.
"""

from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset, get_worker_info


class Chirps(Dataset):
    def __init__(self) -> None:
        self.rng = np.random.default_rng()

    def __len__(self) -> int:
        return 16

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"chirp": index, "gain": np.float32(self.rng.uniform(0.5, 1.5))}


def reseed(worker_id: int) -> None:
    info: Any = get_worker_info()
    info.dataset.rng = np.random.default_rng(info.seed)


def broken() -> DataLoader:
    return DataLoader(Chirps(), batch_size=4, num_workers=2)


def fixed() -> DataLoader:
    return DataLoader(Chirps(), batch_size=4, num_workers=2, worker_init_fn=reseed)
