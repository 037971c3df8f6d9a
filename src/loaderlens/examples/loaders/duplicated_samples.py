"""Different indices give equal samples.

Some rows count twice. That is fine if the data really repeats, so this is a note.

torch asks for each index once, and does not look at what comes back. Here an unreadable row is
replaced by its neighbour.

Leave the unreadable rows out when the dataset is built.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

SCORES = ["3", "9", "n/a", "4", "12", "7", "15", "n/a", "1", "6", "11", "8"]


class Forms(Dataset):
    def __init__(self, scores: list[str]) -> None:
        self.scores = scores

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: int) -> Tensor:
        try:
            return torch.tensor([float(self.scores[index])])
        except ValueError:
            return self[index + 1]


def broken() -> DataLoader:
    return DataLoader(Forms(SCORES), batch_size=4)


def fixed() -> DataLoader:
    return DataLoader(Forms([score for score in SCORES if score.isdigit()]), batch_size=4)
