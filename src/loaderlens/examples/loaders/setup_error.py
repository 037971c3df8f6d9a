"""Building the dataset or loader raised.

The script stops in a constructor, in `random_split` or on a line that makes transforms, where no
loader is running. `why()` and `watch` explain it.

Constructors read files and check their arguments at once. Here a second dataset asks for a key
that its table spells in another way.

Mend the line that the finding names.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

GAUGES = {"level": [1.5, 2.0, 2.5, 3.5], "flow": [0.2, 0.4, 0.3, 0.9]}


class Rivers(Dataset):
    def __init__(self, column: str) -> None:
        self.values = torch.tensor(GAUGES[column])

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: int) -> Tensor:
        return self.values[index]


def broken() -> DataLoader:
    return DataLoader(Rivers("level"), batch_size=2)


fixed = broken


def broken_loop(loader: DataLoader) -> None:
    list(loader)
    list(DataLoader(Rivers("Flow"), batch_size=2))


def fixed_loop(loader: DataLoader) -> None:
    list(loader)
    list(DataLoader(Rivers("flow"), batch_size=2))
