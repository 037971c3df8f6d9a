"""A class is not what it seems.

There is one class too many, and the others have moved up. Numbered folders that are sorted as text,
labels that start at 1, and a class that is rare or never comes each get a note.

A dataset of folders numbers all that it finds in the order of their names, and Jupyter's hidden
`.ipynb_checkpoints` comes first.

Remove that folder, or leave it out when the classes are listed.
"""

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

FOLDERS = {".ipynb_checkpoints": 1, "ant": 12, "bee": 12}


class Insects(Dataset):
    def __init__(self, folders: list[str]) -> None:
        self.class_to_idx = {name: number for number, name in enumerate(sorted(folders))}
        self.labels = [self.class_to_idx[name] for name in folders for _ in range(FOLDERS[name])]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return torch.arange(4.0) + index, self.labels[index]


def broken() -> DataLoader:
    return DataLoader(Insects(list(FOLDERS)), batch_size=5, shuffle=True)


def fixed() -> DataLoader:
    visible = [name for name in FOLDERS if not name.startswith(".")]
    return DataLoader(Insects(visible), batch_size=5, shuffle=True)
