"""A flipped numpy array cannot become a tensor.

The loader fails with "At least one stride in the given numpy array is negative".

`array[::-1]` and `np.flip` copy nothing: they read the same memory backwards. A tensor cannot
do that.

Call `.copy()` after flipping.
"""

import numpy as np
from torch.utils.data import DataLoader, Dataset


class Frames(Dataset):
    def __len__(self) -> int:
        return 8

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        frame = np.arange(12, dtype=np.float32).reshape(3, 4) + index
        return {"frame": frame[:, ::-1] if index in (5, 7) else frame}


class CopiedFrames(Frames):
    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        return {"frame": super().__getitem__(index)["frame"].copy()}


def broken() -> DataLoader:
    return DataLoader(Frames(), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(CopiedFrames(), batch_size=4)
